"""Runs mypy on those of some files that its configuration selects. Run as a script.

Usage: mypy_main.py SETTINGS_FILE MYPY_ARGUMENT...

It imports nothing of Gusset, which is not in mypy's environment. mypy itself reads the
configuration, so that each version reads it in its own way.
"""

import io
import json
import os
import re
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from mypy import defaults  # pants: no-infer-dep
from mypy.__main__ import console_entry  # pants: no-infer-dep
from mypy.config_parser import parse_config_file  # pants: no-infer-dep
from mypy.options import Options  # pants: no-infer-dep


class _OwnPlugins:
    """Finds first-party modules. Were they on `sys.path`, mypy would hide the errors in them."""

    def __init__(self, source_roots: list[str]) -> None:
        self._roots = list(map(os.path.abspath, source_roots))

    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        return None if path else PathFinder.find_spec(name, self._roots)


def _configured(config: str) -> Options:
    """Read the configuration. `python_version` is (0, 0) unless it sets one."""
    options = Options()
    options.python_version = (0, 0)
    if config:  # mypy will report any fault in it when it reads it again.
        parse_config_file(options, lambda: None, config, io.StringIO(), io.StringIO())
    return options


def _starting_points(options: Options, search_path: list[str]) -> list[Path]:
    """List the files and directories that mypy would check if it were given none."""
    names = [*(getattr(options, "packages", None) or ()), *(getattr(options, "modules", ()) or ())]
    found = [
        os.path.join(base, *name.split(".")) + suffix
        for name in names
        for base in (*search_path, ".")
        for suffix in ("", ".py", ".pyi")
    ]
    return [Path(os.path.relpath(path or ".")) for path in [*(options.files or ()), *found]]


def _selected(files: list[str], starts: list[Path], excludes: list[str]) -> Iterator[str]:
    """Yield the files that mypy's search would reach from `starts`, or from anywhere."""
    known = set(starts)
    for file in files:
        path = Path(file)
        steps = []  # What the search passes on its way down.
        for place in (path, *path.parents):
            if place in known or place == Path():
                break
            steps.append(file if place is path else f"{place}/")
        reached = place in known or not known
        if reached and not any(re.search(rule, step) for rule in excludes for step in steps):
            yield file


def _excludes(options: Options, arguments: list[str]) -> list[str]:
    words = [part for word in arguments for part in word.split("=", word.startswith("--exclude="))]
    given = [value for flag, value in zip(words, words[1:]) if flag == "--exclude"]
    return [*options.exclude, *given]


def main(settings: dict[str, Any], arguments: list[str]) -> None:
    options = _configured(settings["config"])
    search_path = [*options.mypy_path, *settings["source_roots"]]
    starts = _starting_points(options, search_path)
    try:
        selected = _selected(settings["files"], starts, _excludes(options, arguments))
        # A stub takes the place of its module.
        files = {f"{file}i" if os.path.exists(f"{file}i") else file for file in selected}
    except re.error as error:
        print(f"mypy's `exclude` has {error.pattern!r}: {error}. Correct it.", file=sys.stderr)
        sys.exit(2)
    files |= {file for file in settings["named"] if f"{file}i" not in files}
    if not files:
        print(f"Nothing to check: {settings['config'] or '--exclude'} leaves out all these files.")
        return

    flags = [f"--config-file={settings['config']}", f"--python-executable={settings['python']}"]
    if options.python_version == (0, 0):
        version = tuple(map(int, settings["python_version"].split(".")))
        least = getattr(defaults, "PYTHON3_VERSION_MIN", version)
        flags.append("--python-version={}.{}".format(*max(version, least)))
    os.environ["MYPYPATH"] = os.pathsep.join(search_path)
    # For plugins. These come last, so that mypy's own libraries win.
    sys.path.append(settings["site_packages"])
    sys.meta_path.append(_OwnPlugins(settings["source_roots"]))
    sys.argv = ["mypy", *flags, *arguments, "--", *sorted(files)]
    console_entry()


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()), sys.argv[2:])
