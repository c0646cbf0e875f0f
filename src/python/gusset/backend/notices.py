"""What rules leave for the end of the run: lines for `session.py` to print, and other values."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from pants.engine.engine_aware import EngineAwareReturnType
from pants.engine.internals.session import RunId
from pants.engine.rules import rule
from pants.util.logging import LogLevel

from gusset.backend.versions import Get


@dataclass(frozen=True)
class Notice:
    heading: str | None  # None for text that goes to standard output.
    line: str
    source: str | None = None  # The git source that it says `--gusset-source` replaced.


@dataclass(frozen=True)
class _Post:
    key: str  # In a workunit's metadata, where a callback finds it.
    value: Hashable
    run: int | None = None  # The only run in which it holds.


@dataclass(frozen=True)
class Posted(EngineAwareReturnType):
    key: str
    value: Hashable

    def metadata(self) -> dict[str, Any]:
        return {self.key: self.value}

    def cacheable(self) -> bool:
        """A memoized rule would not run, and the value would be missing from warm runs."""
        return False


@rule(level=LogLevel.DEBUG, desc="Gusset notice")
def post_value(request: _Post, run: RunId) -> Posted:
    return Posted(request.key, request.value if request.run in (None, run) else None)


async def post_for_this_run(key: str, value: Hashable) -> None:
    """Post for this run alone, at the cost of running the calling rule again in each.

    Pants repeats a rule's other posts once more, while it finds that they are outdated.
    """
    await Get(Posted, _Post(key, value, await Get(RunId)))


async def post(heading: str | None, line: str, source: str | None = None) -> None:
    await Get(Posted, _Post("gusset_notice", Notice(heading, line, source)))


async def post_now(heading: str, line: str) -> None:
    await post_for_this_run("gusset_notice", Notice(heading, line))
