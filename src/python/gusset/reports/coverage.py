"""Adding up the coverage of CI lanes, and holding it against pytest-cov's threshold."""

from collections.abc import Sequence

from gusset.model.tests.results import FileCoverage, LaneCoverage, Outcome, Run


def judge(lanes: Sequence[Run]) -> tuple[list[str], list[str]]:
    """Return the errors and the notes, given the last run of each lane."""
    tests = [test for run in lanes for test in run.tests]
    ended = {t.target for t in tests if t.outcome is not Outcome.NO_RESULT and not t.partial}
    ran = {test.target for test in tests if test.outcome.is_a_verdict}
    not_run = {test.target for test in tests if test.outcome is Outcome.NOT_RUN} - ran
    suites: dict[tuple[str, float, int], list[LaneCoverage]] = {}
    for lane in (each for run in lanes for each in run.coverage):
        suites.setdefault((lane.suite, lane.threshold, lane.precision), []).append(lane)
    errors, notes = [], []
    for (suite, threshold, precision), parts in sorted(suites.items()):
        percent = _percent([file for part in parts for file in part.files])
        # As for coverage.py, 100 is never reached by rounding.
        is_enough = (percent if threshold == 100 else round(percent, precision)) >= threshold
        is_whole = all(ended.intersection(either) for part in parts for either in part.elsewhere)
        said = f"The lanes together cover {percent:.2f}% of {suite}"
        if is_enough:
            notes.append(f"{said}, which reaches the required {threshold:g}%.")
        elif is_whole:
            cause = f" Tests that were not run ({len(not_run)}) cover nothing." if not_run else ""
            errors.append(f"{said}, and {threshold:g}% is required.{cause}")
        else:
            notes.append(f"{said}. The required {threshold:g}% is for a run of the whole suite.")
    return errors, notes


def _percent(files: Sequence[FileCoverage]) -> float:
    totals: dict[str, int] = {}
    missed: dict[str, set[str]] = {}
    for file in sorted(files, key=lambda file: -file.total):
        own = set(file.missed.split())
        so_far = missed.get(file.path, own)
        if totals.setdefault(file.path, file.total) != file.total:
            # It knows fewer branches, having measured nothing or used another coverage.py.
            own.update(each for each in so_far if ">" in each)
        missed[file.path] = so_far & own
    total = sum(totals.values())
    if not total:
        return 100 if files else 0
    return 100 * (total - sum(map(len, missed.values()))) / total
