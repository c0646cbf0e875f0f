"""Making a lock count as fresh, whatever declaration it was written for."""

from __future__ import annotations

import re

from gusset.stacks.lock_directories import Files
from gusset.stacks.spec import Stack


def stamped(stack: Stack, files: Files) -> Files:
    """The same pins, marked as fresh for this declaration of the stack."""
    mark = re.compile(rb'(?m)^(# inputs: |  "inputs": ")[0-9a-f]{64}')
    return {
        name: content
        if name.startswith("patches/")
        else mark.sub(rb"\g<1>" + stack.inputs.encode(), content, count=1)
        for name, content in files.items()
    }
