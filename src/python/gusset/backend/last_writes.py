"""Writing files once a run has ended. Before that, Pants would see them and test again."""

from __future__ import annotations

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pants.base.build_root import BuildRoot
from pants.engine.internals.scheduler import Workunit
from pants.engine.rules import rule
from pants.engine.streaming_workunit_handler import (
    WorkunitsCallback,
    WorkunitsCallbackFactory,
    WorkunitsCallbackFactoryRequest,
)
from pants.engine.unions import UnionRule

from gusset.backend.notices import post_for_this_run
from gusset.files import write_atomically

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LastWrites:
    contents: tuple[tuple[str, bytes], ...]
    executable: frozenset[str] = frozenset()
    deleted: tuple[str, ...] = ()


async def write_last(writes: LastWrites) -> None:
    await post_for_this_run("gusset_writes", writes)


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
