"""Reading, amending and writing JUnit reports."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

CaseResult = Literal["passed", "failure", "error", "skipped"]
_COUNTERS = {"failure": "failures", "error": "errors", "skipped": "skipped"}
_LONGEST_FAILURE = 5000


@dataclass(frozen=True)
class Cases:
    """What became of the cases of one process. A crash or a timeout has none."""

    passed: int = 0
    failed: tuple[str, ...] = ()
    first_failure: str = ""  # The end of its text.


def empty_report(name: str, seconds: float = 0) -> Element:
    root = Element("testsuites")
    counts = dict.fromkeys(("tests", *_COUNTERS.values()), "0")
    SubElement(root, "testsuite", counts, name=name, time=f"{seconds:.3f}")
    return root


def report(name: str, result: CaseResult, message: str, seconds: float = 0) -> Element:
    """Make a report of one case."""
    root = empty_report(name, seconds)
    add_case(root, name, result, message).set("time", f"{seconds:.3f}")
    return root


def add_case(root: Element, name: str, result: CaseResult, message: str) -> Element:
    suite = next(root.iter("testsuite"))
    for counter in filter(None, ("tests", _COUNTERS.get(result))):
        suite.set(counter, str(int(suite.get(counter, 0)) + 1))
    case = SubElement(suite, "testcase", classname=name, name=name, time="0")
    if result != "passed":
        # XML has no way to write most control characters.
        SubElement(case, result, message=re.sub(r"[\0-\x08\x0b-\x1f]", "", message))
    return case


def to_text(root: Element) -> str:
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, "unicode")


def is_whole(text: str) -> bool:
    try:
        return next(ElementTree.fromstring(text).iter("testsuite"), None) is not None
    except ElementTree.ParseError:
        return False


def problems(root: Element) -> list[tuple[Element, Element]]:
    """List each failure and error, after its case."""
    cases = root.iter("testcase")
    return [(case, child) for case in cases for child in case if child.tag in ("failure", "error")]


def seconds_of(root: Element) -> float:
    return float(next(root.iter("testsuite")).get("time", 0))


def summary(root: Element, own_name: str) -> Cases:
    """Count a report's cases. A failure under the run's own name is Gusset's, and no case."""
    found = problems(root)
    others = {case for case, _ in found}.union(root.iterfind(".//skipped/.."))
    failed = ("::".join(filter(None, _id(case))) for case, _ in found if _id(case)[1] != own_name)
    text = next((problem.text or problem.get("message", "") for _, problem in found), "")
    passed = sum(case not in others for case in root.iter("testcase"))
    return Cases(passed, tuple(dict.fromkeys(failed)), text[-_LONGEST_FAILURE:])


def skipped_after_failing(later: Element, earlier: Element) -> list[str]:
    failed = set(map(_id, earlier.iterfind(".//failure/..")))
    return sorted(name for _, name in failed & set(map(_id, later.iterfind(".//skipped/.."))))


def mark_flaky(passed: Element, failed: Sequence[Element]) -> None:
    """Mark the cases that failed on earlier attempts as Surefire does, which CI systems read."""
    cases = {_id(case): case for case in passed.iter("testcase")}
    for case, problem in (pair for attempt in failed for pair in problems(attempt)):
        if _id(case) in cases:
            problem.tag = f"flaky{problem.tag.title()}"
            cases[_id(case)].append(problem)
    suite = next(passed.iter("testsuite"))
    if (properties := suite.find("properties")) is None:
        suite.insert(0, properties := Element("properties"))
    SubElement(properties, "property", name="gusset.passed_on_attempt", value=str(len(failed) + 1))


def rewritten(text: str, change: Callable[[str], str]) -> str:
    """Pass all that a test could have written through `change`, and leave counts and times."""
    root = ElementTree.fromstring(text)
    for element in root.iter():
        element.text = element.text and change(element.text)
        for name in {"name", "classname", "message", "value"}.intersection(element.attrib):
            element.set(name, change(element.attrib[name]))
    return to_text(root)


def _id(case: Element) -> tuple[str, str]:
    return case.get("classname", ""), case.get("name", "")
