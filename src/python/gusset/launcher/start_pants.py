"""Starts Pants with the `gusset` package importable and nothing that lies beside it.

Pants restarts its daemon when anything under an entry of `sys.path` changes, so the source root
that holds both Gusset and the user's code must stay off that path.
"""

import importlib
import importlib.util
import os
import signal
import sys
from pathlib import Path


def main() -> None:
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    spec = importlib.util.spec_from_file_location("gusset", here.parent / "__init__.py")
    assert spec and spec.loader
    sys.modules["gusset"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["gusset"])
    from gusset.launcher import workarounds

    workarounds.apply()
    try:
        importlib.import_module("pants.bin.pants_loader").main()
    except BrokenPipeError:  # As with `| head`.
        os._exit(128 + signal.SIGPIPE)


if __name__ == "__main__":
    main()
