"""Reading and amending the JUnit reports that pytest writes."""

from collections.abc import Callable, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from gusset.model.findings import Cases
from gusset.model.tests.junit import to_bytes

_PASSED_ON_ATTEMPT = "gusset.passed_on_attempt"
_LONGEST_FAILURE = 5000


def summary(content: bytes, own_name: str) -> tuple[Cases, float]:
    """Count a report's cases and seconds. A case of the run's own name is Gusset's, and no case."""
    root = ElementTree.fromstring(content)
    cases = list(root.iter("testcase"))
    problems = [(case, each) for case in cases for each in case if each.tag in ("failure", "error")]
    passed = len(cases) - len({case for case, _ in problems}) - len(root.findall(".//skipped/.."))
    names = (
        "::".join(filter(None, (case.get("classname"), case.get("name"))))
        for case, _ in problems
        if case.get("name") != own_name
    )
    text = next((each.text or each.get("message", "") for _, each in problems), "")
    seconds = float(next(root.iter("testsuite")).get("time", 0))
    return Cases(passed, tuple(dict.fromkeys(names)), text[-_LONGEST_FAILURE:]), seconds


def has_problems(content: bytes) -> bool:
    cases = ElementTree.fromstring(content).iter("testcase")
    return any(each.tag in ("failure", "error") for case in cases for each in case)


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
    SubElement(properties, "property", name=_PASSED_ON_ATTEMPT, value=str(len(failed) + 1))
    return to_bytes(root)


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


def rewritten(content: bytes, change: Callable[[str], str]) -> bytes:
    """Pass all that a test could have written through `change`, and leave counts and times."""
    root = ElementTree.fromstring(content)
    for element in root.iter():
        element.text = element.text and change(element.text)
        for name in {"name", "classname", "message", "value"}.intersection(element.attrib):
            if element.get("name") != _PASSED_ON_ATTEMPT:
                element.set(name, change(element.attrib[name]))
    return to_bytes(root)


def is_whole(content: bytes) -> bool:
    try:
        return next(ElementTree.fromstring(content).iter("testsuite"), None) is not None
    except ElementTree.ParseError:
        return False
