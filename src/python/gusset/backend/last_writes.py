"""Writing files once a run has ended. Before that, Pants would see them and test again."""

from __future__ import annotations

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pants.base.build_root import BuildRoot
from pants.engine.engine_aware import EngineAwareReturnType
from pants.engine.internals.scheduler import Workunit
from pants.engine.internals.session import RunId
from pants.engine.rules import rule
from pants.engine.streaming_workunit_handler import (
    WorkunitsCallback,
    WorkunitsCallbackFactory,
    WorkunitsCallbackFactoryRequest,
)
from pants.engine.unions import UnionRule
from pants.util.logging import LogLevel

from gusset.backend.versions import Get
from gusset.files import write_atomically

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LastWrites:
    contents: tuple[tuple[str, bytes], ...]
    executable: frozenset[str] = frozenset()
    deleted: tuple[str, ...] = ()


@dataclass(frozen=True)
class PostedWrites(EngineAwareReturnType):
    writes: LastWrites | None

    def metadata(self) -> dict[str, Any]:
        return {"gusset_writes": self.writes}

    def cacheable(self) -> bool:
        """A memoized rule would not run, and warm runs would write nothing."""
        return False


@dataclass(frozen=True)
class _OfOneRun:
    writes: LastWrites
    run: int


@rule(level=LogLevel.DEBUG, desc="Gusset writes")
def post_writes(request: _OfOneRun, run: RunId) -> PostedWrites:
    return PostedWrites(request.writes if request.run == run else None)


async def write_last(writes: LastWrites) -> None:
    await Get(PostedWrites, _OfOneRun(writes, await Get(RunId)))


class _Writer(WorkunitsCallback):
    can_finish_async = False

    def __init__(self, root: Path) -> None:
        self._root, self._pending = root, list[LastWrites]()

    def __call__(
        self, *, completed_workunits: tuple[Workunit, ...], finished: bool, **_: Any
    ) -> None:
        posted = (each.get("metadata", {}).get("gusset_writes") for each in completed_workunits)
        self._pending += filter(None, posted)
        for writes in self._pending if finished else ():
            real = {path: Path(os.path.realpath(self._root / path)) for path, _ in writes.contents}
            try:
                write_atomically({real[path]: content for path, content in writes.contents})
                for path in writes.executable:
                    real[path].chmod(real[path].stat().st_mode | 0o111)
                for path in writes.deleted:
                    (self._root / path).unlink(missing_ok=True)
            except OSError as error:
                logger.error(f"Could not write {error.filename}: {error.strerror}")


class WriterRequest:
    pass


@rule
def prepare_writer(_: WriterRequest, root: BuildRoot) -> WorkunitsCallbackFactory:
    return WorkunitsCallbackFactory(lambda: _Writer(root.pathlib_path))


EXTRA_RULES = [UnionRule(WorkunitsCallbackFactoryRequest, WriterRequest)]
