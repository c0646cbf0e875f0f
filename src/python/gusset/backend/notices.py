"""Lines that rules leave for the end of the run, where `session.py` prints them."""

from __future__ import annotations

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
    run: int | None = None  # The only run in which it holds.


@dataclass(frozen=True)
class PostedNotice(EngineAwareReturnType):
    notice: Notice | None

    def metadata(self) -> dict[str, Any]:
        return {"gusset_notice": self.notice}

    def cacheable(self) -> bool:
        """A memoized rule would not run, and the notice would be missing from warm runs."""
        return False


@rule(level=LogLevel.DEBUG, desc="Gusset notice")
def post_notice(notice: Notice, run: RunId) -> PostedNotice:
    return PostedNotice(notice if notice.run in (None, run) else None)


async def post(heading: str | None, line: str, source: str | None = None) -> None:
    await Get(PostedNotice, Notice(heading, line, source))


async def post_now(heading: str, line: str) -> None:
    """Post for this run alone, at the cost of running the calling rule again in each.

    Pants repeats a rule's other notices once more, while it finds that they are outdated.
    """
    await Get(PostedNotice, Notice(heading, line, run=await Get(RunId)))
