"""What a run of `./pants test` says about each suite."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from gusset.store.urls import redact
from gusset.upgrades.survey import Suite

PASSED, FAILED = "passed", "failed"
NOT_RUN = "not run"  # For lack of hardware, or because every case skipped.
UNBUILDABLE = "unbuildable"  # Its environment could not be made, so the test said nothing.

_LOG_LINES, _LOG_LENGTH = 25, 2500
# How the runner begins an error of the test's own making. Any other of its errors is from set-up.
_OWN_FAULT = ("Timed out after", "pytest ended with")


@dataclass(frozen=True)
class Result:
    status: str
    log: str = ""  # Why it did not pass.
    failed: tuple[str, ...] = ()  # Cases.
    passed: int = 0
    flaky: bool = False

    def broke(self, before: Result) -> bool:
        """Whether this is worse than `before`. In a file that already failed, cases count."""
        if self.status != FAILED:
            return self.status == UNBUILDABLE and before.passed > 0
        if before.status != FAILED:
            return before.status != UNBUILDABLE
        # A crash or a timeout has no cases at all.
        return before.passed > 0 and not (self.passed and set(self.failed) <= set(before.failed))


def read(suites: Sequence[Suite], reports: Path, status: int, output: str) -> dict[Suite, Result]:
    files: dict[str, list[Path]] = {}
    for path in sorted(reports.glob("*.xml")):
        files.setdefault(re.sub(r"\+\d+$", "", path.stem), []).append(path)
    failures = set(re.findall(r"^✕ (\S.*?)(?: and \d+ other files?)? failed\b", output, re.M))

    def result(suite: Suite) -> Result:
        paths = [path for stem in suite.reports for path in files.get(stem, ())]
        if not paths and status and not files:
            return Result(UNBUILDABLE, complaint(output))
        if not paths:
            return Result(NOT_RUN, "Left out by the options of this run.")
        try:
            cases = [case for path in paths for case in ElementTree.parse(path).iter("testcase")]
        except ElementTree.ParseError:
            return Result(UNBUILDABLE, "Its JUnit report is damaged.")
        return _of_cases(suite, cases, not failures.isdisjoint(suite.addresses))

    return {suite: result(suite) for suite in suites}


def _of_cases(suite: Suite, cases: Sequence[Element], exited_badly: bool) -> Result:
    problems = [(case, each) for case in cases for each in case if each.tag in ("failure", "error")]
    skips = [each for case in cases for each in case.findall("skipped")]
    passed = len(cases) - len({case for case, _ in problems}) - len(skips)
    if problems:
        case, first = problems[0]
        message = first.get("message", "")
        if len(cases) == 1 and case.get("name") in suite.addresses:
            ran = first.tag == "failure" or message.startswith(_OWN_FAULT)
            return Result(FAILED if ran else UNBUILDABLE, _tail(message))
        names = dict.fromkeys(_case_name(case) for case, _ in problems)
        return Result(FAILED, _tail(first.text or message), tuple(names), passed)
    if exited_badly:
        return Result(FAILED, "pytest failed, though no case did.", passed=passed)
    if not passed:
        return Result(NOT_RUN, _tail(skips[0].get("message", "") if skips else "It has no cases."))
    flaky = any(each.tag.startswith("flaky") for case in cases for each in case)
    return Result(PASSED, passed=passed, flaky=flaky)


def _case_name(case: Element) -> str:
    return "::".join(filter(None, (case.get("classname"), case.get("name"))))


def complaint(output: str) -> str:
    """Pants's error, without the progress before it or the names of its rules."""
    text = re.split(r"(?m)^[\d:.]+ \[ERROR\] ", output)[-1]
    return _tail(re.split(r"(?m)^\w*(?:Gusset|Missing)Error: ", text)[-1])


def _tail(text: str) -> str:
    plain = re.sub(r"(?:\x1b|#x1B)\[[\d;]*m", "", redact(text))
    return "\n".join(plain.strip().splitlines()[-_LOG_LINES:])[-_LOG_LENGTH:]
