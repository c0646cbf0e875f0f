"""Runs pytest with Gusset's checks. Run as a script, by the stack's interpreter.

Usage: pytest_main.py SETTINGS_AS_JSON PYTEST_ARGUMENT...

It imports nothing of Gusset, which is not in the stack's environment.
"""

import faulthandler
import gc
import importlib.util
import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

if __name__ == "__main__":
    gc.disable()  # pytest's imports make many objects and no garbage.
    del sys.path[0]  # This directory: its modules must not be importable by tests.
    # In an image. It comes last, so that the image's own packages win.
    sys.path += filter(None, [os.environ.get("GUSSET_PYTEST_SITE")])

import pytest  # pants: no-infer-dep


@contextmanager
def _measured(settings: dict[str, Any]) -> Iterator[None]:
    """Measure with Gusset's own coverage.py, loaded by path so that tests see no more of ours."""
    spec = importlib.util.spec_from_file_location("coverage", settings["package"])
    assert spec and spec.loader
    sys.modules["coverage"] = coverage = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(coverage)
    measure = coverage.Coverage(settings["data"], config_file=settings["config"] or False)
    measure.set_option("run:relative_files", True)
    measure.set_option("run:parallel", False)
    measure.set_option("run:disable_warnings", ["no-data-collected", "module-not-imported"])
    if settings["sources"]:
        measure.set_option("run:source", settings["sources"])
    elif not measure.get_option("run:source") and not measure.get_option("run:include"):
        measure.set_option("run:include", ["./*"])
    measure.start()
    try:
        yield
    finally:
        measure.stop()
        measure.save()


def main(settings: dict[str, Any], arguments: list[str]) -> int:
    if settings["shell"]:
        wanted = (word for word in arguments if not word.startswith(("--junit", "-Wignore:record")))
        print(
            f"This shell has what the test has. To run it: pytest {shlex.join(wanted)}", flush=True
        )
        shell = shutil.which("bash") or "/bin/sh"
        os.execv(shell, [shell, *(["--norc"] if shell.endswith("bash") else [])])
    with _measured(settings["coverage"]) if "coverage" in settings else nullcontext():
        # By name, so that pytest-xdist's workers load it too.
        sys.path.append(settings["plugins"])
        return pytest.main(["-p", "gusset_checks", "-p", "gusset_share", *arguments])


if __name__ == "__main__":
    settings = json.loads(sys.argv.pop(1))
    # On a timeout, show where every thread was. pytest will redirect descriptor 2, so copy it.
    faulthandler.register(settings["timeout_signal"], os.dup(2))
    gc.freeze()
    gc.enable()
    status = main(settings, sys.argv[1:])
    gc.freeze()  # Or Python searches all of JAX and torch for garbage as it exits, several times.
    sys.exit(status)
