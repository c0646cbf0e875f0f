"""Pushes a layout to a registry. It runs in the foreground, and reports as it goes."""

from __future__ import annotations

import sys
from dataclasses import replace

from gusset import codec
from gusset.images.registry.push import push
from gusset.images.registry.spec import PushRequest
from gusset.store.fetch import Fetcher
from gusset.store.progress import Progress


def main(fetcher: Fetcher, text: str) -> int:
    request = codec.loads(PushRequest, text)
    try:
        digest = push(replace(fetcher, progress=Progress(sys.stderr.write)), request)
    except KeyboardInterrupt:
        print("Interrupted. Publishing again sends only what is missing.", file=sys.stderr)
        return 130
    print(request.destination.at(digest))
    return 0
