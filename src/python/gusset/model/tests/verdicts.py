"""The verdict on a test. The console, JUnit and the results all show what `judge` returns.

It comes from the cases, because a test can choose its exit code.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from gusset.model.codec import Pairs
from gusset.model.execution import junit
from gusset.model.execution.findings import Attempt, Session

_TIMED_OUT = 124
_NO_TESTS = 5
_SHOWN = 5


@dataclass(frozen=True)
class Expectations:
    """What a test, a batch or a workload is held to."""

    name: str
    files: tuple[str, ...] = ()  # Those of its targets, if they are this repository's.
    kind: str = "cpu"  # Of the devices that its cases must use.
    timeout: int = 0  # In seconds for each attempt, or 0 for none.
    may_be_empty: bool = False  # It takes only some of its files' cases, or they may have none.


@dataclass(frozen=True)
class Verdict:
    status: int  # As an exit code.
    report: Element  # It has a failure or an error exactly if the status is not 0.
    complaint: str = ""  # Why it failed, if its own output has not said.
    not_run: Pairs = ()  # The files of which no case ran, and why. "" stands for the whole run.
    is_flaky: bool = False
    empty: tuple[str, ...] = ()  # The files that had no case for it, and were not expected to.


def judge(
    expected: Expectations, attempts: Sequence[Attempt], *, objection: str = "", excuse: str = ""
) -> Verdict:
    """Weigh a test's attempts. An `objection` fails it whatever they show.

    With no attempt, give an objection, or an `excuse` that says why it was not run.
    """
    if not attempts and objection:
        return Verdict(1, junit.report(expected.name, "error", objection), objection)
    if not attempts:
        report = junit.report(expected.name, "skipped", f"Not run: {excuse}.")
        return Verdict(0, report, not_run=tuple((file, excuse) for file in expected.files or [""]))
    verdict, failed = _judge_attempt(expected, attempts[0]), []
    for attempt in attempts[1:]:
        failed.append(verdict.report)
        verdict = _judge_attempt(expected, attempt)
        if not verdict.status and (
            names := junit.skipped_after_failing(verdict.report, failed[-1])
        ):
            complaint = f"{names[0]} failed, and was skipped when it was tried again."
            verdict = Verdict(1, failed[-1], complaint)
    if objection:
        junit.add_case(verdict.report, expected.name, "error", objection)
        complaint = f"{verdict.complaint}\n{objection}".strip()
        return Verdict(verdict.status or 1, verdict.report, complaint)
    if failed and not verdict.status:
        junit.mark_flaky(verdict.report, failed)
        return replace(verdict, is_flaky=True)
    return verdict


def _judge_attempt(expected: Expectations, attempt: Attempt) -> Verdict:
    name, status, session = expected.name, attempt.status, attempt.session
    if status is None:
        message = (
            f"Timed out after {expected.timeout} s. Raise the target's `timeout` if it needs more."
        )
        return Verdict(_TIMED_OUT, junit.report(name, "error", message), message)
    if not (session and attempt.report):
        message = f"pytest ended with exit code {status} and no report."
        return Verdict(status or 1, junit.report(name, "error", message), message)
    report = ElementTree.fromstring(attempt.report)
    if junit.problems(report):
        complaint = "" if status else "pytest ended with exit code 0, though a case failed."
        return Verdict(status or 1, report, complaint)
    if complaint := "\n".join(_complaints(expected, status, session)):
        junit.add_case(report, name, "error", complaint)
        return Verdict(status or 1, report, f"FAILED: {complaint}")

    not_run, empty = [], []
    for file in expected.files or ([] if session.ran else [""]):
        if file in session.ran:
            continue
        if reasons := [why for where, why in session.skipped if _overlap(file, where)]:
            not_run.append((file, f"every case skipped ({reasons[0].removeprefix('Skipped: ')})"))
        elif _is_empty(expected, session, file):
            empty.append(file)
        else:
            reason = "pytest only looked" if session.only_looked else "it has no selected case"
            not_run.append((file, reason))
            junit.add_case(report, file or name, "skipped", f"Not run: {reason}.")
    return Verdict(0, report, not_run=tuple(not_run), empty=tuple(empty))


def _is_empty(expected: Expectations, session: Session, file: str) -> bool:
    if session.only_looked and session.selected:
        return False
    elsewhere = (*session.other_half, *(session.deselected if expected.kind != "cpu" else ()))
    has_others = any(not file or case.startswith(f"{file}::") for case in elsewhere)
    has_others = has_others or file in dict(session.sharded)
    return expected.may_be_empty or file in session.ignored or has_others


def _overlap(file: str, skipped: str) -> bool:
    """Say whether a skip bears on a file. It may be that of a whole directory."""
    return not file or skipped == "." or f"{file}/".startswith(f"{skipped}/")


def _complaints(expected: Expectations, status: int, session: Session) -> Iterator[str]:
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
    elif not session.selected and all(
        _is_empty(expected, session, f) for f in expected.files or [""]
    ):
        return
    elif expected.kind != "cpu" and not session.only_looked:
        skipped = (file for file, _ in session.skipped if file not in session.ran)
        whole = (file for file in skipped if file not in dict(session.sharded))
        causes = [f"every case in {file} skipped" for file in whole]
        has_cases = session.ran or session.sharded
        for cause in causes or (session.fallbacks if has_cases else ["no case ran"]):
            yield f"this is a {expected.kind.upper()} test, but {cause}."
