"""JUnit reports for the outcomes that pytest is not there to write."""

from __future__ import annotations

import re
from typing import Literal
from xml.etree import ElementTree


def report(name: str, outcome: Literal["skipped", "error"], message: str) -> bytes:
    counts = {"tests": "1", "failures": "0", "errors": "0", "skipped": "0", "time": "0"}
    counts["errors" if outcome == "error" else "skipped"] = "1"
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", counts, name=name)
    case = ElementTree.SubElement(suite, "testcase", classname=name, name=name, time="0")
    # XML has no way to write most control characters.
    ElementTree.SubElement(case, outcome, message=re.sub(r"[\0-\x08\x0b-\x1f]", "", message))
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))
