from gusset.model.execution.junit import Cases
from gusset.model.tests.results import Outcome, Record
from gusset.upgrades.trials import Result


def test_a_crash_breaks_a_file_that_had_a_passing_case():
    before = Result(Outcome.FAILED, failed=("old",), passed=1)
    assert not before.is_worse_than(before)
    assert Result(Outcome.FAILED, "pytest ended with exit code 134").is_worse_than(before)


def record(outcome, **fields):
    return Record("test.py", "toy", "cpu", outcome=outcome, **fields)


def test_a_failure_that_never_started_has_no_result():
    assert Result.of([record(Outcome.FAILED, detail="No wheel")]) == Result(
        Outcome.NO_RESULT, "No wheel"
    )


def test_the_records_of_a_split_batch_are_combined():
    passed = record(Outcome.PASSED, cases=Cases(2), slice=("a",))
    failed = record(Outcome.FAILED, cases=Cases(1, ("it",), "boom"), slice=("b",), detail="all")
    skipped = record(Outcome.NOT_RUN, detail="Every case skipped.")
    assert Result.of([skipped, passed]) == Result(Outcome.PASSED, passed=2, slice=("a",))
    combined = Result(Outcome.FAILED, "boom", ("it",), 3, slice=("a", "b"))
    assert Result.of([passed, failed, failed]) == combined
