"""Collects the records of a run of `./pants test`, and writes them when it ends."""

from __future__ import annotations

import logging
import os
import re
import shutil
import subprocess
import time
import uuid
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pants.base.build_root import BuildRoot
from pants.core.goals.test import TestSubsystem
from pants.core.util_rules.distdir import DistDir
from pants.engine.internals.scheduler import Workunit
from pants.engine.internals.session import RunId
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.streaming_workunit_handler import (
    StreamingWorkunitContext,
    WorkunitsCallback,
    WorkunitsCallbackFactory,
    WorkunitsCallbackFactoryRequest,
)
from pants.engine.unions import UnionRule
from pants.util.logging import LogLevel

from gusset import codec
from gusset.backend.ci_options import CiOptions
from gusset.backend.entries import Entries, PostedEntries
from gusset.backend.options import GussetOptions
from gusset.reports import runs
from gusset.store.files import write_atomically

logger = logging.getLogger(__name__)

_SOME_CASES = re.compile(r" --(?: .*)? (-[a-z]*[km]|--deselect|--co\b|--collect-only)")
_CACHES = {"hit_remotely": "remote", "hit_locally": "local", "memoized": "local", "ran": ""}


@rule(level=LogLevel.DEBUG, desc="Gusset records")
def post_entries(entries: Entries, run_id: RunId) -> PostedEntries:
    cache = _CACHES[entries.metadata.source(run_id).value] if entries.metadata else ""
    records = tuple(replace(record, cache=cache) for record in entries.records)
    return PostedEntries(records, entries.left_out)


class ResultsFile(WorkunitsCallback):
    def __init__(self, root: Path, directory: Path, lane: str) -> None:
        self._root, self._directory, self._lane = root, directory, lane
        self._records: dict[str, runs.Record] = {}
        self._left_out: set[str] = set()

    @property
    def can_finish_async(self) -> bool:
        return False

    def __call__(
        self,
        *,
        completed_workunits: tuple[Workunit, ...],
        finished: bool,
        context: StreamingWorkunitContext,
        **_: Any,
    ) -> None:
        for workunit in completed_workunits:
            if posted := workunit.get("metadata", {}).get("gusset_entries"):
                self._left_out.update(posted.left_out)
                for record in posted.records:
                    if record.outcome != runs.NO_RESULT or record.target not in self._records:
                        self._records[record.target] = record
        if finished and "test" in context.run_tracker.goals:
            information = context.run_tracker.run_information()
            if _SOME_CASES.search(information["cmd_line"]):
                # Such a pass says nothing of the whole file, and must not replace its failure.
                self._records = {k: v for k, v in self._records.items() if v.outcome != runs.PASSED}
            self._write(information.get("outcome") == "SUCCESS")

    def _write(self, succeeded: bool) -> None:
        name = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{uuid.uuid4().hex[:12]}"
        run = runs.Run(
            name,
            time.time(),
            os.uname().nodename,
            self._lane,
            _commit(self._root),
            succeeded,
            tuple(record for _, record in sorted(self._records.items())),
            tuple(sorted(self._left_out)),
        )
        try:
            write_atomically({self._directory / f"{name}.json": f"{codec.dumps(run)}\n".encode()})
        except OSError as error:
            logger.error(f"./gusset report will lack this run: {self._directory}: {error.strerror}")


def _commit(root: Path) -> str:
    if not (git := shutil.which("git")):
        return ""
    # With a full path, no `cwd` and no closing of files, Python need not fork the daemon.
    command = [git, "-C", str(root), "rev-parse", "--verify", "--quiet", "HEAD"]
    return subprocess.run(command, capture_output=True, text=True, close_fds=False).stdout.strip()


class ResultsRequest:
    pass


@rule
def prepare_results(
    _: ResultsRequest,
    root: BuildRoot,
    dist: DistDir,
    ci: CiOptions,
    test: TestSubsystem,
    options: GussetOptions,
) -> WorkunitsCallbackFactory:
    directory = root.pathlib_path / dist.relpath / runs.DIRECTORY
    # Neither has a verdict, and the report would show its word over an earlier result.
    unrecorded = test.debug or options.dry_run
    return WorkunitsCallbackFactory(
        lambda: None if unrecorded else ResultsFile(root.pathlib_path, directory, ci.lane)
    )


def rules() -> Iterable[Rule | UnionRule]:
    return [*collect_rules(), UnionRule(WorkunitsCallbackFactoryRequest, ResultsRequest)]
