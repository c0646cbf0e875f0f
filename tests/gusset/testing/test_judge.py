"""The one function that gives a test's verdict."""

import pytest

from gusset.model.execution import junit
from gusset.model.execution.findings import Attempt, Session
from gusset.model.tests.verdicts import Expectations, judge

CPU, GPU = Expectations("t", ("a.py",), timeout=5), Expectations("t", ("a.py",), "gpu")
RAN, SKIPPED = Session(1, ran=("a.py",)), Session(1, skipped=(("a.py", "Skipped: no"),))


def attempt(status, result, session=RAN):
    return Attempt(status, junit.to_text(junit.report("case", result, "")), session)


PASS, FAIL, SKIP = attempt(0, "passed"), attempt(1, "failure"), attempt(0, "skipped", SKIPPED)


@pytest.mark.parametrize(
    ("expected", "attempts", "complaint"),
    [
        (CPU, [FAIL], ""),
        (CPU, [attempt(0, "failure")], "though a case failed"),
        (CPU, [attempt(3, "passed")], "though no case failed"),
        (CPU, [Attempt(0)], "no report"),
        (CPU, [Attempt(None)], "Timed out after 5 s"),
        (CPU, [attempt(0, "passed", Session(2, ("b",), ran=("a.py",)))], "before 1 of its 2"),
        (CPU, [FAIL, SKIP], "was skipped when it was tried again"),
        (GPU, [SKIP], "every case in a.py skipped"),
        (GPU, [attempt(0, "passed", Session(1, ran=("a.py",), fallbacks=("x fell",)))], "x fell"),
    ],
)
def test_failures(expected, attempts, complaint):
    verdict = judge(expected, attempts)
    assert verdict.status and complaint in verdict.complaint and junit.problems(verdict.report)


def test_a_pass_a_skip_and_a_flaky_pass():
    passed, skipped, flaky = (judge(CPU, each) for each in ([PASS], [SKIP], [FAIL, PASS]))
    assert not any(each.status or junit.problems(each.report) for each in (passed, skipped, flaky))
    assert (passed.not_run, skipped.not_run) == ((), (("a.py", "every case skipped (no)"),))
    assert flaky.is_flaky and not passed.is_flaky
    assert flaky.report.find(".//flakyFailure") is not None


@pytest.mark.parametrize("attempts", [[], [PASS], [SKIP], [FAIL, PASS]])
def test_an_objection_fails_any_run(attempts):
    verdict = judge(CPU, attempts, objection="No.")
    assert (verdict.status, verdict.complaint, verdict.not_run) == (1, "No.", ())
    assert junit.problems(verdict.report)


def test_an_excuse():
    verdict = judge(CPU, [], excuse="it needs a GPU")
    assert (verdict.status, verdict.not_run) == (0, (("a.py", "it needs a GPU"),))
