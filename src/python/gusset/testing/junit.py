"""JUnit reports: the outcomes that pytest is not there to write, and additions to its own."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Literal
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

_PASSED_ON_ATTEMPT = "gusset.passed_on_attempt"


Outcome = Literal["passed", "failure", "error", "skipped"]
_COUNTERS = {"failure": "failures", "error": "errors", "skipped": "skipped"}


def report(name: str, outcome: Outcome, message: str, seconds: float = 0) -> bytes:
    root = Element("testsuites")
    counts = dict.fromkeys(("tests", *_COUNTERS.values()), "0")
    suite = ElementTree.SubElement(root, "testsuite", counts, name=name, time=f"{seconds:.3f}")
    _add_case(suite, name, outcome, message).set("time", f"{seconds:.3f}")
    return _bytes(root)


def with_error(content: bytes, name: str, message: str) -> bytes:
    root = ElementTree.fromstring(content)
    _add_case(next(root.iter("testsuite")), name, "error", message)
    return _bytes(root)


def flaky(passed: bytes, failed: Sequence[bytes]) -> bytes:
    """Mark the cases that failed on earlier attempts as Surefire does, which CI systems read."""
    root = ElementTree.fromstring(passed)
    cases = {(case.get("classname"), case.get("name")): case for case in root.iter("testcase")}
    for attempt in failed:
        for case in ElementTree.fromstring(attempt).iter("testcase"):
            now = cases.get((case.get("classname"), case.get("name")))
            for problem in case.findall("failure") + case.findall("error"):
                if now is not None:
                    problem.tag = f"flaky{problem.tag.title()}"
                    now.append(problem)
    suite = next(root.iter("testsuite"))
    if (properties := suite.find("properties")) is None:
        suite.insert(0, properties := Element("properties"))
    ElementTree.SubElement(
        properties, "property", name=_PASSED_ON_ATTEMPT, value=str(len(failed) + 1)
    )
    return _bytes(root)


def not_passed_after(later: bytes, earlier: bytes) -> list[str]:
    """The cases that failed in one report and were skipped in the next."""
    failed, skipped = (
        {
            (c.get("classname"), c.get("name", ""))
            for c in ElementTree.fromstring(each).iterfind(path)
        }
        for each, path in ((earlier, ".//failure/.."), (later, ".//skipped/.."))
    )
    return sorted(name for _, name in failed & skipped)


def passed_on_attempt(content: bytes) -> int:
    found = ElementTree.fromstring(content).find(f".//property[@name='{_PASSED_ON_ATTEMPT}']")
    return 1 if found is None else int(found.attrib["value"])


def rewritten(content: bytes, change: Callable[[str], str]) -> bytes:
    """Pass all that a test could have written through `change`, and leave counts and times."""
    root = ElementTree.fromstring(content)
    for element in root.iter():
        element.text = element.text and change(element.text)
        for name in {"name", "classname", "message", "value"}.intersection(element.attrib):
            if element.get("name") != _PASSED_ON_ATTEMPT:
                element.set(name, change(element.attrib[name]))
    return _bytes(root)


def is_whole(content: bytes) -> bool:
    try:
        return next(ElementTree.fromstring(content).iter("testsuite"), None) is not None
    except ElementTree.ParseError:
        return False


def _add_case(suite: Element, name: str, outcome: Outcome, message: str) -> Element:
    for counter in filter(None, ("tests", _COUNTERS.get(outcome))):
        suite.set(counter, str(int(suite.get(counter, 0)) + 1))
    case = ElementTree.SubElement(suite, "testcase", classname=name, name=name, time="0")
    if outcome != "passed":
        # XML has no way to write most control characters.
        ElementTree.SubElement(case, outcome, message=re.sub(r"[\0-\x08\x0b-\x1f]", "", message))
    return case


def _bytes(root: Element) -> bytes:
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))
