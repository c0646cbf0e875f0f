"""Has the coverage.py that measured a suite combine its data and write pytest-cov's reports."""

import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from gusset.errors import GussetError
from gusset.model import codec
from gusset.model.tests.coverage import (
    COVERAGE_INPUTS,
    COVERAGE_REPORTS,
    CoverageSummary,
    SuiteCoverageRequest,
)
from gusset.model.tests.run import PYTEST_COV_DATA
from gusset.store.context import Context
from gusset.store.install.environments import ensure_environment

SCRIPTS = ("gusset.testing.pytest_cov_main",)

_SCRIPT = Path(__file__).resolve().parents[1] / "testing/pytest_cov_main.py"


def report(context: Context, request: SuiteCoverageRequest) -> CoverageSummary:
    python = Path(sys.executable)
    if request.environment:
        python = ensure_environment(context, request.environment) / "bin/python"
    summary = Path(COVERAGE_INPUTS, "summary.json")
    summary.parent.mkdir(parents=True, exist_ok=True)
    job = {
        **asdict(request.settings),
        "source_roots": request.source_roots,
        "data": sorted(map(str, Path(COVERAGE_INPUTS).glob(f"*/{PYTEST_COV_DATA}"))),
        "outputs": COVERAGE_REPORTS,
        "directory": request.directory,
        "lists_files": request.lists_files,
        "summary": str(summary),
    }
    done = subprocess.run(
        [python, "-IB", "-X", "utf8", _SCRIPT],
        input=codec.dumps(job),
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise GussetError(f"coverage.py could not report: {cause}\nCheck its settings.")
    return codec.loads(CoverageSummary, summary.read_bytes())
