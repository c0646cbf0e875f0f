from gusset.upgrades.results import FAILED, Result


def test_a_crash_breaks_a_file_that_had_a_passing_case():
    before = Result(FAILED, failed=("old",), passed=1)
    assert not before.broke(before)
    assert Result(FAILED, "pytest ended with exit code 134").broke(before)
