"""Runs mypy, with an incremental cache that the store keeps."""

import json
import os
import re
import zlib
from dataclasses import replace
from pathlib import Path

from gusset.files import remove, write_atomically
from gusset.linting.tools import install_tool, run_tool
from gusset.model import codec
from gusset.model.linting import MypyRun, ToolOutput
from gusset.store.context import Context
from gusset.store.install.environments import ensure_environment
from gusset.testing import lookups

# Named, not imported: it needs mypy, which Gusset's own environment lacks.
SCRIPTS = ("gusset.linting.mypy_main",)

_SETTINGS = ".gusset/mypy.json"
_IN_USE = "in-use"
_NAMES_CLASH = re.compile(r"Duplicate module named|Source file found twice under different")
_CRASH = re.compile(r"INTERNAL ERROR|Traceback \(most recent")
_LOCATION = re.compile(r"(?m)^[^:\n]+\.pyi?(?=:)")
_PLUGIN_FIX = (
    "The plugin must be in the stack {stack}. If it is, add mypy to that stack's "
    "`test_requirements` and lock it again, so that both run on one Python.\n"
)


def run(context: Context, request: MypyRun) -> ToolOutput:
    environment = request.environment
    # With these additions it is the virtualenv that tests use, and not a second one.
    venv = ensure_environment(context, environment, lookups.additions(environment))
    tool = install_tool(context, request.tool) if request.tool else venv
    _date_by_content(Path.cwd())

    def from_there(paths: tuple[str, ...]) -> list[str]:
        return [os.path.relpath(path or ".", request.directory or ".") for path in paths]

    settings = {
        "config": from_there((request.config,))[0] if request.config else "",
        "source_roots": from_there(request.source_roots),
        "files": from_there(request.files),
        "named": from_there(request.named),
        "python_version": environment.interpreter.minor_version,
        "python": str(venv / "bin/python"),
        "site_packages": str(venv / environment.interpreter.site_packages),
    }
    Path(_SETTINGS).write_text(json.dumps(settings))
    script = Path(__file__).with_name("mypy_main.py")

    def attempt(*more: str) -> ToolOutput:
        arguments = (*more, *request.arguments)
        place = (context.machine.build_root, request.directory, _contested(request.source_roots))
        key = codec.digest(place, venv.name, tool.name, arguments)
        with context.store.locked(f"mypy-{key}"):
            cache = _claim_cache(context, key)
            command = (tool / "bin/python", "-IB", "-X", "utf8", script, Path(_SETTINGS).absolute())
            output = run_tool([*command, f"--cache-dir={cache}", *arguments], request.directory)
            if output.status <= 2 and not _CRASH.search(output.stdout + output.stderr):
                (cache / _IN_USE).unlink()
            return output

    output = attempt()
    if not output.finished and _NAMES_CLASH.search(output.stdout + output.stderr):
        # mypy names modules by their __init__.py files. Where that fails, the source roots do.
        output = attempt("--explicit-package-bases")
    return _explained(request, output)


def _contested(source_roots: tuple[str, ...]) -> dict[str, str]:
    """Find the names that several roots have, and the first of them for each.

    mypy's cache goes by a module's name, and would report one file's errors under the other's path.
    """
    roots: dict[str, list[str]] = {}
    for root in filter(lambda root: os.path.isdir(root or "."), source_roots):
        for name in os.listdir(root or "."):
            roots.setdefault(name, []).append(root)
    return {name: found[0] for name, found in roots.items() if len(found) > 1}


def _claim_cache(context: Context, key: str) -> Path:
    """Return mypy's cache directory. It is emptied if the last run was killed, or crashed."""
    cache = context.store.path("mypy", key)
    if (cache / _IN_USE).exists():
        remove(cache)
    cache.mkdir(parents=True, exist_ok=True)
    (cache / _IN_USE).touch()
    return cache


def _date_by_content(sandbox: Path) -> None:
    """Give each file a time that follows from its bytes. mypy trusts an equal time and size."""
    for directory, below, names in os.walk(sandbox):
        below[:] = (name for name in below if name != ".gusset")
        for name in names:
            content = (path := Path(directory, name)).read_bytes()
            if path.stat().st_nlink > 1:  # Pants links large files from its store.
                write_atomically({path: content})
            seconds = zlib.crc32(content) >> 1
            os.utime(path, (seconds, seconds))


def _explained(request: MypyRun, output: ToolOutput) -> ToolOutput:
    """Give paths from the build root, and the fix for a plugin that cannot be loaded."""

    def from_the_root(match: re.Match[str]) -> str:
        path = os.path.normpath(os.path.join(request.directory, match[0]))
        return path if os.path.exists(path) else match[0]

    output = replace(output, stdout=_LOCATION.sub(from_the_root, output.stdout))
    if request.tool and "Error importing plugin" in output.stdout + output.stderr:
        fix = _PLUGIN_FIX.format(stack=request.environment.stack)
        return replace(output, stderr=output.stderr + fix)
    return output
