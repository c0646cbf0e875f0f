"""Collects the records of a run of `./pants test`, and writes them when it ends."""

import logging
import os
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

from gusset.backend.ci_options import CiOptions
from gusset.backend.options import GussetOptions
from gusset.files import write_atomically
from gusset.git import head
from gusset.model import codec
from gusset.model.tests import results

logger = logging.getLogger(__name__)


class ResultsFile(WorkunitsCallback):
    can_finish_async = False

    def __init__(self, root: Path, directory: Path, lane: str, environ: Mapping[str, str]) -> None:
        self._root, self._directory, self._lane, self._environ = root, directory, lane, environ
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
        except OSError as error:
            logger.error(f"./gusset report will lack this run: {self._directory}: {error.strerror}")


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
) -> WorkunitsCallbackFactory:
    directory = root.pathlib_path / dist.relpath / results.DIRECTORY
    # Neither has a verdict, and the report would show its word over an earlier result.
    unrecorded = test.debug or options.dry_run
    return WorkunitsCallbackFactory(
        lambda: None if unrecorded else ResultsFile(root.pathlib_path, directory, ci.lane, environ)
    )


EXTRA_RULES = [UnionRule(WorkunitsCallbackFactoryRequest, ResultsRequest)]
