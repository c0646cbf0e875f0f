import pytest

from gusset.testing import junit
from gusset.upgrades import markdown, results
from gusset.upgrades.results import FAILED, NOT_RUN, PASSED, UNBUILDABLE
from gusset.upgrades.survey import Suite

SUITE = Suite(("t/test_a.py@stack=cpu",), ("t.test_a.py@stack=cpu",), ("cpu",))
(ADDRESS,) = SUITE.addresses
ONE_PASS = (
    b'<testsuites><testsuite><testcase classname="t" name="test_it"/></testsuite></testsuites>'
)


@pytest.mark.parametrize(
    ("report", "status", "output", "expected"),
    [
        (ONE_PASS, 0, "", PASSED),
        (ONE_PASS, 1, f"✕ {ADDRESS} failed in 1.00s.", FAILED),  # A crash as Python exits.
        (ONE_PASS, 1, "✕ t/test_b.py@stack=cpu failed in 1.00s.", PASSED),
        (ONE_PASS[:40], 0, "", UNBUILDABLE),
        (junit.report(ADDRESS, "skipped", "Not run: it needs 1 GPU."), 0, "", NOT_RUN),
        (junit.report(ADDRESS, "error", "Timed out after 5 s."), 1, "", FAILED),
        (junit.report(ADDRESS, "error", "Could not download a.whl"), 1, "", UNBUILDABLE),
        (junit.report(ADDRESS, "failure", "A workload's loss is too high."), 1, "", FAILED),
        (None, 1, "GussetError: the build failed", UNBUILDABLE),
        (None, 0, "", NOT_RUN),
    ],
)
def test_outcomes(tmp_path, report, status, output, expected):
    if report:
        (tmp_path / f"{SUITE.reports[0]}.xml").write_bytes(report)
    assert results.read([SUITE], tmp_path, status, output)[SUITE].status == expected


def test_a_log_holds_no_credential(tmp_path):
    output = "GussetError: no answer from https://me:canary@example.com/canary?canary"
    assert (
        results.read([SUITE], tmp_path, 1, output)[SUITE].log
        == "no answer from https://example.com"
    )


def test_text_cannot_leave_its_span_cell_or_block():
    assert markdown.code("a`` <img>\n\n# b`") == "``` a`` <img> # b` ```"
    assert markdown.cell("a|b") == "`a\\|b`"
    assert markdown.block("````\n<img>\x1b[2J") == "`````text\n````\n<img>\ufffd[2J\n`````"
