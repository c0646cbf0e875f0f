"""Runs of ruff and mypy. All of each is in the cache key, so it holds no path of the machine."""

from dataclasses import dataclass
from typing import Optional

from gusset.model.requests import Request
from gusset.model.stacks.pins import Environment


@dataclass(frozen=True)
class ToolOutput:
    status: int  # For both tools, 1 means findings, and anything more that it could not finish.
    stdout: str
    stderr: str

    @property
    def finished(self) -> bool:
        return self.status in (0, 1)


@dataclass(frozen=True)
class RuffFiles:
    linted: tuple[str, ...] = ()
    formatted: tuple[str, ...] = ()


@dataclass(frozen=True)
class RuffFilesRequest(Request[RuffFiles]):
    """Ask which of some files ruff would find by itself. That depends only on their names."""

    handler = "linting.ruff_runs:find_files"

    tool: Environment
    files: tuple[str, ...]
    check_arguments: tuple[str, ...]
    format_arguments: tuple[str, ...]


@dataclass(frozen=True)
class RuffRun(Request[ToolOutput]):
    handler = "linting.ruff_runs:run"

    tool: Environment
    arguments: tuple[str, ...]  # The subcommand first.
    files: tuple[str, ...]

    def is_cacheable(self, result: ToolOutput) -> bool:
        return result.finished


@dataclass(frozen=True)
class MypyRun(Request[ToolOutput]):
    handler = "linting.mypy_runs:run"

    environment: Environment  # The packages that the code is checked against.
    tool: Optional[Environment]  # None if mypy is among those.
    directory: str  # Where it runs. This and all other paths are from the build root.
    config: Optional[str]
    source_roots: tuple[str, ...]
    arguments: tuple[str, ...]
    files: tuple[str, ...]  # The configuration's `files` and `exclude` choose among these.
    named: tuple[str, ...]  # These are checked whatever it says.

    def is_cacheable(self, result: ToolOutput) -> bool:
        return result.finished
