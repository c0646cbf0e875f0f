"""JUnit reports for the outcomes that pytest is not there to write."""

import re
from typing import Literal
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

CaseResult = Literal["passed", "failure", "error", "skipped"]
_COUNTERS = {"failure": "failures", "error": "errors", "skipped": "skipped"}


def report(name: str, result: CaseResult, message: str, seconds: float = 0) -> bytes:
    root = Element("testsuites")
    counts = dict.fromkeys(("tests", *_COUNTERS.values()), "0")
    suite = ElementTree.SubElement(root, "testsuite", counts, name=name, time=f"{seconds:.3f}")
    _add_case(suite, name, result, message).set("time", f"{seconds:.3f}")
    return to_bytes(root)


def with_case(content: bytes, name: str, result: CaseResult, message: str) -> bytes:
    root = ElementTree.fromstring(content)
    _add_case(next(root.iter("testsuite")), name, result, message)
    return to_bytes(root)


def _add_case(suite: Element, name: str, result: CaseResult, message: str) -> Element:
    for counter in filter(None, ("tests", _COUNTERS.get(result))):
        suite.set(counter, str(int(suite.get(counter, 0)) + 1))
    case = ElementTree.SubElement(suite, "testcase", classname=name, name=name, time="0")
    if result != "passed":
        # XML has no way to write most control characters.
        ElementTree.SubElement(case, result, message=re.sub(r"[\0-\x08\x0b-\x1f]", "", message))
    return case


def to_bytes(root: Element) -> bytes:
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))
