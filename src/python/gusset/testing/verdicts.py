"""The verdict on one run of pytest. It comes from the cases: a test can choose its exit code."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gusset.model import codec
from gusset.model.codec import Pairs
from gusset.model.findings import Findings
from gusset.model.tests import junit
from gusset.model.tests.run import PytestRun
from gusset.testing import reports
from gusset.vendors.cpu import CPU
from gusset.vendors.registry import vendor_of

_TIMED_OUT = 124
_NO_TESTS = 5
_SHOWN = 5


@dataclass(frozen=True)
class Verdict:
    findings: Findings
    report: bytes  # It has a failure or an error exactly if the status is not 0.
    complaint: str = ""  # Why it failed, if pytest has not said.


@dataclass(frozen=True)
class _Session:
    """The notes that `pytest_checks` writes. Paths in them are absolute."""

    selected: int
    unfinished: tuple[str, ...]
    failed: bool
    interrupted: bool
    ran: tuple[str, ...]
    skipped: Pairs
    only_looked: bool
    fallbacks: tuple[str, ...]
    missing_modules: Pairs
    missing_files: tuple[str, ...]


def judge(run: PytestRun, status: int | None, report: bytes, noted: bytes, cwd: Path) -> Verdict:
    """Weigh pytest's exit code, report and notes. After a timeout, `status` is None."""
    if status is None:
        message = f"Timed out after {run.timeout} s. Raise the target's `timeout` if it needs more."
        return Verdict(Findings(_TIMED_OUT), junit.report(run.name, "error", message), message)
    try:
        session = codec.loads(_Session, noted)
    except ValueError:
        session = None
    if not (session and reports.is_whole(report)):
        message = f"pytest ended with exit code {status} and no report."
        return Verdict(Findings(status or 1), junit.report(run.name, "error", message), message)

    findings = Findings(
        0,
        missing_modules=tuple(
            (name, re.sub(r".*/site-packages/", "", origin.removeprefix(f"{cwd}/")))
            for name, origin in session.missing_modules
        ),
        missing_files=tuple(os.path.relpath(path, cwd) for path in session.missing_files),
    )
    if reports.has_problems(report):
        complaint = "" if status else "pytest ended with exit code 0, though a case failed."
        return Verdict(replace(findings, status=status or 1), report, complaint)
    if complaint := "\n".join(_complaints(run, status, session, cwd)):
        report = junit.with_case(report, run.name, "error", complaint)
        return Verdict(replace(findings, status=status or 1), report, f"FAILED: {complaint}")

    skipped, not_run = dict(session.skipped), []
    for file in run.files or ([] if session.ran else [""]):
        path = str(cwd / file)
        if path in session.ran:
            continue
        if reasons := [why for where, why in skipped.items() if _overlap(path, where)]:
            not_run.append((file, f"every case skipped ({reasons[0].removeprefix('Skipped: ')})"))
        else:
            reason = "pytest only looked" if session.only_looked else "it has no selected case"
            not_run.append((file, reason))
            report = junit.with_case(report, file or run.name, "skipped", f"Not run: {reason}.")
    return Verdict(replace(findings, not_run=tuple(not_run)), report)


def _overlap(one: str, other: str) -> bool:
    """Whether one path is within the other. A skip, or a test target, may be a directory's."""
    return os.path.commonpath([one, other]) in (one, other)


def _complaints(run: PytestRun, status: int, session: _Session, cwd: Path) -> Iterator[str]:
    ended = f"pytest ended with exit code {status}"
    if session.failed:
        yield f"{ended}, and a case failed that its report lacks."
    elif session.unfinished and not session.only_looked:
        more = ", ..." if session.unfinished[_SHOWN:] else ""
        yield (
            f"{ended} before {len(session.unfinished)} of its {session.selected} cases had a "
            f"result: {', '.join(session.unfinished[:_SHOWN])}{more}"
        )
    elif session.interrupted and not session.selected:
        yield f"{ended} before it had collected the cases."
    elif status not in (0, _NO_TESTS):
        yield f"{ended}, though no case failed."
    elif run.must_select and not (session.selected or session.skipped):
        yield f"{ended}: its arguments leave no case to run."
    elif (vendor := vendor_of(run.need)) is not CPU and not session.only_looked:
        skipped = (file for file, _ in session.skipped if file not in session.ran)
        causes = [f"every case in {os.path.relpath(file, cwd)} skipped" for file in skipped]
        for cause in causes or (session.fallbacks if session.ran else ["no case ran"]):
            yield f"this is a {vendor.kind.upper()} test, but {cause}."
