"""Builds a PEX in dist/."""

from __future__ import annotations

from pathlib import Path

from gusset import codec
from gusset.pexes.build import build
from gusset.pexes.spec import CODE_DIRECTORY, PexRequest
from gusset.store.fetch import Fetcher
from gusset.store.files import write_atomically


def main(fetcher: Fetcher, text: str) -> int:
    request = codec.loads(PexRequest, text)
    summary = build(fetcher, request, Path(CODE_DIRECTORY).absolute())
    # Beside the PEX too: `run` rewrites that, and has Pants write none of the outputs.
    paths = (Path(request.summary), Path(request.destination).with_suffix(".json"))
    write_atomically(dict.fromkeys(paths, f"{codec.dumps(summary, indent=2)}\n".encode()))
    return 0
