"""The `[gusset-ruff]` and `[gusset-mypy]` options."""

from __future__ import annotations

from collections.abc import Iterable

from pants.backend.python.target_types import PythonSourceField
from pants.option.option_types import BoolOption, ShellStrListOption, StrOption
from pants.option.subsystem import Subsystem


class RuffOptions(Subsystem):
    options_scope = "gusset-ruff"
    help = "ruff, for `lint`, `fmt` and `fix`. It reads the project's own configuration."

    skip = BoolOption(
        default=False,
        help="Leave ruff out. Unless this is set, to either value, ruff is also left out if "
        "another backend lints or formats Python files.",
    )
    args = ShellStrListOption(help="More arguments for `ruff check`, such as `'--select=I'`.")
    format_args = ShellStrListOption(help="More arguments for `ruff format`.")
    stack = StrOption(
        default="",
        help="The name or address of a stack whose lock has the ruff to use. By default, the "
        "version that Gusset pins.",
    )


class MypyOptions(Subsystem):
    options_scope = "gusset-mypy"
    help = "mypy, for `check`. It sees the real packages of each file's stack."

    skip = BoolOption(
        default=False,
        help="Leave mypy out. Unless this is set, to either value, mypy is also left out if "
        "another backend checks Python files.",
    )
    args = ShellStrListOption(help="More arguments for mypy, such as `'--strict'`.")
    config = StrOption(
        default="",
        help="The configuration file, from the build root. By default, the nearest one above each "
        "file: `mypy.ini`, `.mypy.ini`, or a `pyproject.toml` or `setup.cfg` with mypy's section.",
    )
    stack = StrOption(
        default="",
        help="The name or address of a stack whose lock has the mypy to use. By default, that of "
        "the file's own stack if it has one, and otherwise the version that Gusset pins.",
    )


def is_skipped(options: RuffOptions | MypyOptions, tools: Iterable[type]) -> bool:
    """Whether one of Gusset's tools stays out. `tools` are the request types of its goal."""
    if not options.options.is_default("skip"):
        return options.skip
    others = (tool for tool in tools if not tool.__module__.startswith("gusset."))
    field_sets = filter(None, (getattr(tool, "field_set_type", None) for tool in others))
    return any(
        issubclass(field, PythonSourceField)
        for field_set in field_sets
        for field in field_set.required_fields
    )
