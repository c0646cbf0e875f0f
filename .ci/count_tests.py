"""Totals the JUnit reports in a directory, and fails if no case passed."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    parts = {part.tag for part in case}
    return (
        "failed" if parts & {"failure", "error"} else "skipped" if "skipped" in parts else "passed"
    )


if __name__ == "__main__":
    reports = map(ElementTree.parse, Path(sys.argv[1]).glob("*.xml"))
    counts = Counter(outcome(case) for report in reports for case in report.iter("testcase"))
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    sys.exit(bool(counts["failed"] or not counts["passed"]))
