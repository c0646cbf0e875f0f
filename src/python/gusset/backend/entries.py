"""Records on their way from a rule to the results file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pants.core.goals.test import TestResult
from pants.engine.engine_aware import EngineAwareReturnType
from pants.engine.process import ProcessResultMetadata

from gusset.reports.runs import Record


@dataclass(frozen=True)
class Entries:
    records: tuple[Record, ...]
    left_out: tuple[str, ...] = ()
    metadata: ProcessResultMetadata | None = None


@dataclass(frozen=True)
class PostedEntries(EngineAwareReturnType):
    records: tuple[Record, ...]
    left_out: tuple[str, ...]

    def metadata(self) -> dict[str, Any]:
        return {"gusset_entries": self}

    def cacheable(self) -> bool:
        """A memoized rule would not run, and warm runs would record nothing."""
        return False


@dataclass(frozen=True)
class TestedRequest:
    batch: Any


@dataclass(frozen=True)
class Tested:
    """Pants runs a rule that returns a `TestResult` again on every run. This one it remembers."""

    result: TestResult
    entries: Entries
