"""Collects the records of a run of `./pants test`, and writes them when it ends."""

import logging
import os
import sys
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pants.base.build_root import BuildRoot
from pants.core.goals.test import TestSubsystem
from pants.core.util_rules.distdir import DistDir
from pants.engine.env_vars import CompleteEnvironmentVars
from pants.engine.internals.scheduler import Workunit
from pants.engine.rules import rule
from pants.engine.streaming_workunit_handler import (
    StreamingWorkunitContext,
    WorkunitsCallback,
    WorkunitsCallbackFactory,
    WorkunitsCallbackFactoryRequest,
)
from pants.engine.unions import UnionRule
from pants.option.global_options import GlobalOptions

from gusset.backend.ci_options import CiOptions
from gusset.backend.options import GussetOptions
from gusset.files import write_atomically
from gusset.git import head
from gusset.model import codec
from gusset.model.tests import results, timings

logger = logging.getLogger(__name__)


class ResultsFile(WorkunitsCallback):
    can_finish_async = False

    def __init__(
        self, root: Path, dist: Path, lane: str, environ: Mapping[str, str], cores: int
    ) -> None:
        self._root, self._dist, self._lane, self._environ = root, dist, lane, environ
        self._directory, self._cores = dist / results.DIRECTORY, cores
        self._records: dict[str, results.Record] = {}
        self._left_out: set[str] = set()
        self._coverage: list[results.LaneCoverage] = []

    def __call__(
        self,
        *,
        completed_workunits: tuple[Workunit, ...],
        finished: bool,
        context: StreamingWorkunitContext,
        **_: Any,
    ) -> None:
        for workunit in completed_workunits:
            if coverage := workunit.get("metadata", {}).get("gusset_coverage"):
                self._coverage.append(coverage)
            if posted := workunit.get("metadata", {}).get("gusset_records"):
                self._left_out.update(posted.left_out)
                for record in posted.records:
                    is_news = record.outcome is not results.Outcome.NO_RESULT or record.detail
                    if is_news or record.target not in self._records:
                        self._records[record.target] = record
        if finished and "test" in context.run_tracker.goals:
            information = context.run_tracker.run_information()
            self._write(information.get("outcome") == "SUCCESS")
            if advice := timings.worth_sharding(self._records.values(), self._cores):
                print(_shards_advice(*advice), file=sys.stderr, flush=True)

    def _write(self, succeeded: bool) -> None:
        name = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{uuid.uuid4().hex[:12]}"
        run = results.Run(
            name,
            time.time(),
            os.uname().nodename,
            self._lane,
            head(str(self._root), self._environ),
            succeeded,
            tuple(record for _, record in sorted(self._records.items())),
            tuple(sorted(self._left_out)),
            tuple(self._coverage),
        )
        try:
            write_atomically({self._directory / f"{name}.json": f"{codec.dumps(run)}\n".encode()})
            timings.update(self._dist, run.tests)
        except OSError as error:
            logger.error(f"./gusset report will lack this run: {self._directory}: {error.strerror}")


def _shards_advice(test: results.Record, shards: int) -> str:
    return (
        f"\n{test.target} took {test.seconds:.0f} s, and left other cores idle. To split it, give "
        f'it {{"shards": {shards}}} in its target\'s `overrides`.'
    )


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
    environ: CompleteEnvironmentVars,
    global_options: GlobalOptions,
) -> WorkunitsCallbackFactory:
    top, cores = root.pathlib_path, global_options.process_execution_local_parallelism
    # Neither has a verdict, and the report would show its word over an earlier result.
    unrecorded = test.debug or options.dry_run
    return WorkunitsCallbackFactory(
        lambda: (
            None if unrecorded else ResultsFile(top, top / dist.relpath, ci.lane, environ, cores)
        )
    )


EXTRA_RULES = [UnionRule(WorkunitsCallbackFactoryRequest, ResultsRequest)]
