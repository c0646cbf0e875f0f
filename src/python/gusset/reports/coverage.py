"""Adding up the coverage of CI lanes, and holding it against pytest-cov's threshold."""

from collections.abc import Collection, Iterable, Sequence

from gusset.model.tests.results import FileCoverage, LaneCoverage


def judge(lanes: Iterable[LaneCoverage], reported: Collection[str]) -> tuple[list[str], list[str]]:
    """Return the errors and the notes, given the addresses of the tests that have a result."""
    suites: dict[tuple[str, float, int], list[LaneCoverage]] = {}
    for lane in lanes:
        suites.setdefault((lane.suite, lane.threshold, lane.precision), []).append(lane)
    errors, notes = [], []
    for (suite, threshold, precision), parts in sorted(suites.items()):
        percent = _percent([file for part in parts for file in part.files])
        # As for coverage.py, 100 is never reached by rounding.
        is_enough = (percent if threshold == 100 else round(percent, precision)) >= threshold
        is_whole = all(any(test in reported for test in tests) for tests in parts[0].elsewhere)
        said = f"The lanes together cover {percent:.2f}% of {suite}"
        if is_enough:
            notes.append(f"{said}, which reaches the required {threshold:g}%.")
        elif is_whole:
            errors.append(f"{said}, and {threshold:g}% is required.")
        else:
            notes.append(f"{said}. The required {threshold:g}% is for a run of the whole suite.")
    return errors, notes


def _percent(files: Sequence[FileCoverage]) -> float:
    totals: dict[str, int] = {}
    missed: dict[str, set[str]] = {}
    # A lane that measured nothing knows of no branches, and so has a smaller total.
    for file in sorted(files, key=lambda file: -file.total):
        if totals.setdefault(file.path, file.total) == file.total:
            own = set(file.missed.split())
            missed[file.path] = missed.get(file.path, own) & own
    total = sum(totals.values())
    if not total:
        return 100 if files else 0
    return 100 * (total - sum(map(len, missed.values()))) / total
