"""Making a lock count as fresh, whatever declaration it was written for."""

from __future__ import annotations

import json
import re

from gusset.stacks.lock_directories import Files
from gusset.stacks.spec import Stack
from gusset.store.files import decode_text


def stamped(stack: Stack, files: Files) -> Files:
    """The same pins, marked as fresh for this declaration of the stack."""
    return {
        name: content if name.startswith("patches/") else _stamped(name, content, stack.inputs)
        for name, content in files.items()
    }


def _stamped(name: str, content: bytes, inputs: str) -> bytes:
    """However the file was saved or indented. What is damaged is left for its reader to name."""
    text = decode_text(content)
    try:
        if name.endswith(".json"):
            old = json.loads(text)["inputs"]
        else:
            old = re.findall(r"(?m)^# inputs: (\w+)", text)[0]
        return content if old == inputs else text.replace(old, inputs).encode()
    except (ValueError, LookupError, TypeError):
        return content
