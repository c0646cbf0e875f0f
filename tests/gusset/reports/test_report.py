"""`./gusset report` on results files."""

import json
import math
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from gusset import quoting
from gusset.cli.main import main
from gusset.model import codec
from gusset.model.execution.findings import Series
from gusset.model.tests.results import FileCoverage, LaneCoverage, Outcome, Record, Run
from gusset.reports import lanes

CPU = Record("a.py", "jax", "cpu", outcome=Outcome.PASSED, seconds=100, cache="local")
GPU = Record("b.py", "jax", "gpu", 8, Outcome.PASSED, "H100", "remote", 30)
SKIPPED = Record("b.py", "jax", "gpu", 8, Outcome.NOT_RUN, detail="It needs 8 GPUs.")
HOSTILE = "</pre></code>\"'><script>alert(1)</script> | `x` [a](b) *b* \x1b[31m\0\ud800\n# h\n```\n"


class Results:
    def __init__(self, root, capsys):
        self.root, self.capsys, self.count = root, capsys, 0
        self.directory, self.output = root / "dist/results", root / "dist/report"
        self.directory.mkdir(parents=True)

    def add(self, *tests, **fields):
        self.count += 1
        succeeded = all(test.outcome != Outcome.FAILED for test in tests)
        run = Run(str(self.count), self.count, "laptop", "", "c0ffee", succeeded, tests)
        path = self.directory / f"{self.count}.json"
        path.write_text(codec.dumps(replace(run, **fields)))
        return path

    def expect(self, **targets):
        planned = (lanes.Lane(n, ("x",), n, "", "0/1", (t,), ("jax",)) for n, t in targets.items())
        (self.root / "lanes.json").write_text(lanes.render(planned))
        return f"--lanes={self.root / 'lanes.json'}"

    def report(self, *flags, status=0):
        assert main(self.root, ["report", *map(str, flags)]) == status
        self.said = "".join(self.capsys.readouterr())
        return self.json("status") if self.output.exists() else None

    def json(self, name):
        return json.loads((self.output / f"{name}.json").read_text())

    def green_badges(self):
        names = (path.stem for path in self.output.glob("badges/*"))
        return {name for name in names if "green" in self.json(f"badges/{name}")["color"]}

    def elements(self):
        found, texts, parser = [], [], HTMLParser()
        parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
        parser.handle_data = texts.append
        parser.feed((self.output / "index.html").read_text())
        return found, "".join(texts)


@pytest.fixture
def results(tmp_path, capsys):
    return Results(tmp_path, capsys)


def outcomes(status):
    return [(test["target"], test["hardware"], test["outcome"]) for test in status["tests"]]


def test_a_machine_with_the_hardware_completes_one_without(results, tmp_path, monkeypatch):
    results.add(CPU, SKIPPED)
    assert results.report("--check", status=1)["state"] == "incomplete"
    assert results.green_badges() == {"cpu"}
    results.report("--check", "--allow-not-run")

    results.add(GPU, host="server")
    image = {"format": 1, "target": "images:a", "digest": "sha256:ab", "platforms": {"p": ""}}
    image |= {"size": 2_800_000_000, "unpacked_size": 1, "layers": []}
    (tmp_path / "dist/a.json").write_text(json.dumps(image))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := tmp_path / "summary"))
    summary.write_text("Earlier\n")
    status = results.report("--check")
    assert outcomes(status) == [("a.py", "CPU", Outcome.PASSED), ("b.py", "H100", Outcome.PASSED)]
    assert status["cache_hits"] == {"local": 1, "remote": 1}
    assert status["device_seconds_saved"] == 8 * 30
    assert results.green_badges() == {"tests", "cpu", "gpu", "stack-jax"}
    assert summary.read_text().startswith("Earlier\n## ✅ Passed: 2 passed")
    assert "| jax | ✅ 1 passed | ✅ 1 passed |" in summary.read_text()
    assert "| images:a | p | 2.8 GB | sha256:ab |" in summary.read_text()


def test_a_pass_hides_neither_another_machine_s_failure_nor_a_later_commit(results):
    results.add(replace(CPU, outcome=Outcome.FAILED), SKIPPED, host="server", commit="new")
    results.add(CPU, GPU)
    assert outcomes(results.report()) == [
        ("a.py", "CPU", Outcome.FAILED),
        ("b.py", "GPU", Outcome.NOT_RUN),
        ("b.py", "H100", Outcome.PASSED),
    ]
    assert "several commits" in results.said and not results.green_badges()


def covering(total, missed, elsewhere, threshold=90):
    return (LaneCoverage("lab", threshold, 0, (FileCoverage("x.py", total, missed),), elsewhere),)


@pytest.mark.parametrize(
    "total, missed, threshold, status",
    [
        (10, "2 3", 90, 0),
        (10, "1 2", 90, 1),
        (19, "1 2", 90, 1),  # 89.47
        (39, "1 2", 95, 0),  # 94.87
        (1000, "1", 100, 1),
    ],
)
def test_lanes_coverage_is_added_and_rounded(results, total, missed, threshold, status):
    results.add(CPU, lane="cpu", coverage=covering(total, "1 2", (("b.py",),), threshold))
    assert "together cover" in results.report("--check")["notes"][0]
    results.add(GPU, lane="gpu", coverage=covering(total, missed, (("a.py",),), threshold))
    assert results.report("--check", status=status)["state"] == ("passed", "failed")[status]


def test_a_lane_that_knows_of_no_branch_covers_none_and_still_completes_the_suite(results):
    results.add(CPU, lane="cpu", coverage=covering(10, "8 1>2 1>3", (("b.py", "b.py@other"),)))
    results.add(GPU, lane="gpu", coverage=covering(8, "1 2 3 4 5 6 7", (("a.py",),)))
    assert "80.00%" in results.report("--check", status=1)["problems"][0]
    results.add(GPU, lane="gpu")
    assert "70.00%" in results.report("--check", status=1)["problems"][0]


def test_an_earlier_run_does_not_make_a_part_the_whole_suite(results):
    results.add(CPU, GPU)
    results.add(CPU, GPU, lane="cpu")
    results.add(CPU, lane="cpu", coverage=covering(10, "1 2", (("b.py",),)))
    assert "is for a run of the whole suite" in results.report("--check")["notes"][0]


def test_a_test_that_was_not_run_covers_nothing(results):
    results.add(CPU, SKIPPED, lane="cpu", coverage=covering(10, "1 2", ()))
    results.report("--check", "--allow-not-run", status=1)
    assert "Tests that were not run (1) cover nothing" in results.said


def test_a_lane_that_passes_when_run_again_is_flaky_and_a_mended_test_is_not(results):
    for outcome in (Outcome.FAILED, Outcome.PASSED):
        results.add(replace(GPU, outcome=outcome), lane="gpu", host=outcome)
        results.add(replace(CPU, outcome=outcome))
    assert [test["flaky"] for test in results.report("--check")["tests"]] == [False, True]


def test_a_lane_that_never_reported_is_never_green(results):
    results.add(CPU, lane="cpu")
    results.add(GPU, lane="gpu").rename(results.root / "lost")
    flags = (results.expect(cpu="a.py", gpu="b.py"), "--check", "--allow-not-run")
    status = results.report(*flags, status=1)
    assert outcomes(status)[1] == ("b.py", "GPU", Outcome.NO_RESULT)
    assert "The lane gpu never reported" in results.said and not results.green_badges()
    results.report(results.directory, results.root / "lost", *flags)


def test_no_tests_and_a_failed_run_are_not_green(results):
    assert results.report(status=1) is None and "no results to report" in results.said
    results.report(results.expect(), "--check")
    assert "No test needed to run" in results.said and not results.green_badges()
    results.add(CPU, succeeded=False)
    assert results.report("--check", status=1)["state"] == Outcome.FAILED
    assert "tests" not in results.green_badges()


def test_the_badge_of_a_stack_that_is_gone_does_not_stay_green(results):
    path = results.add(CPU)
    results.report()
    path.unlink()
    results.add(replace(CPU, stack="../torch"))
    results.report()
    assert results.green_badges() == {"tests", "cpu", "stack-..-torch"}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-20], "is cut short or damaged"),
        (lambda text: "", "is cut short or damaged"),
        (lambda text: text.replace('"format": ', '"format": 9'), "needs a newer Gusset"),
        (lambda text: text.replace('"passed"', '"fine"'), "has no known outcome"),
        (lambda text: text.replace('"id": "2"', '"id": "1"'), "other results than"),
    ],
)
def test_a_bad_file_is_named_and_the_rest_is_reported(results, damage, message):
    results.add(CPU)
    path = results.add(GPU)
    path.write_text(damage(path.read_text()))
    status = results.report(status=1)
    assert f"{path} " in results.said and message in results.said
    assert outcomes(status) == [("a.py", "CPU", Outcome.PASSED)]
    assert status["state"] == "incomplete" and not results.green_badges()


def test_a_duplicate_counts_once(results):
    path = results.add(GPU)
    path.with_name("copy.json").write_bytes(path.read_bytes())
    assert results.report(path, results.directory, "--check")["device_seconds_saved"] == 240
    assert "copy.json is a duplicate of" in results.said


def test_names_and_logs_stay_text(results):
    series = (Series(HOSTILE, HOSTILE, 0, (1, 2), (1, 2), ()),)
    test = Record(
        HOSTILE, HOSTILE, "gpu", 1, Outcome.FAILED, HOSTILE, detail=HOSTILE, series=series
    )
    results.add(
        test, replace(test, target="c", outcome=Outcome.NOT_RUN), lane=HOSTILE, commit=HOSTILE
    )
    results.report()
    elements, text = results.elements()
    assert "script" not in dict(elements) and "<script>alert(1)</script>" in text
    assert not any({"src", "href"} & attributes.keys() for _, attributes in elements)

    before, log, after = (results.output / "summary.md").read_text().split("````")
    assert "<script>" in log and "\x1b" not in log
    assert not set("<`[*") & set(before + after)
    assert quoting.text("tests/test_a.py:t@stack=jax-cpu") == "tests/test_a.py:t@stack=jax-cpu"


def test_a_summary_stays_within_what_github_takes(results):
    results.add(
        *(
            replace(CPU, target=str(n), outcome=Outcome.FAILED, detail="é" * 9000)
            for n in range(300)
        )
    )
    results.report()
    summary = (results.output / "summary.md").read_bytes()
    assert len(summary) < 2**20 and b"And 270 more" in summary


def test_plots_show_the_run_over_its_baseline_and_name_what_is_not_finite(results):
    time = Series("step_time", "s", 1, (0, 1, 2), (60, 2, 2), (1, 1))
    loss = Series("loss", "", 0, (0, 1), (3, math.nan), ())
    results.add(replace(GPU, series=(time, loss)))
    results.report()
    elements, text = results.elements()
    lines = [each for tag, each in elements if tag == "polyline"]
    assert [each["class"] for each in lines] == ["run", "base", "run"]
    run, base = ([float(p.split(",")[1]) for p in each["points"].split()] for each in lines[:2])
    assert len(run) == 2 and base[0] - run[0] > 100  # SVG's y grows downwards.
    assert "Not finite at step 1." in text


def test_an_image_is_found_among_other_people_s_json(results, tmp_path):
    results.add(CPU)
    image = {"format": 1, "target": "test/a:b", "digest": "sha256:ab", "platforms": {}}
    image |= {"size": 1, "unpacked_size": 1, "layers": []}
    files = {"b.json": json.dumps(image), "b.cdx.json": "{}", "theirs.json": "{"}
    (tmp_path / "dist/test/a").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / "dist/test/a" / name).write_text(text)
    (results.directory / "._1.json").write_bytes(b"\0\5\26\7")
    assert [each["target"] for each in results.report("--check")["images"]] == ["test/a:b"]
    results.report("--allow-not-run", status=1)
    assert "Add --check" in results.said


def test_it_follows_pants_s_distdir(results, tmp_path, monkeypatch):
    results.add(CPU)
    (tmp_path / "pants.toml").write_text('[GLOBAL]\npants_distdir = "%(buildroot)s/out"')
    (tmp_path / "dist").rename(tmp_path / "out")
    (tmp_path / "out/workloads").mkdir()
    (tmp_path / "out/workloads/theirs.json").write_text("{")
    results.output = tmp_path / "out/report"
    assert results.report()["state"] == Outcome.PASSED
    monkeypatch.setenv("PANTS_DISTDIR", "elsewhere")
    results.report(status=1)
    assert "elsewhere/results" in results.said


def test_a_run_with_another_source_replaces_no_result(results):
    trial = replace(CPU, altered="--gusset-source")
    results.add(trial)
    assert results.report("--check", "--allow-not-run", status=1)["counts"]["no result"] == 1
    results.add(replace(CPU, outcome=Outcome.FAILED))
    results.add(trial)
    assert results.report("--check", status=1)["state"] == "failed"
    results.add(CPU)
    results.add(replace(trial, outcome=Outcome.FAILED))
    assert results.report("--check")["state"] == "passed" and "replace no others: 1" in results.said


def test_a_lane_may_be_given_another_image_but_not_fewer_cases(results):
    results.add(replace(CPU, altered="--gusset-test-image"), lane="cpu")
    assert results.report("--check")["state"] == "passed"
    results.add(replace(CPU, altered="other arguments for pytest", partial=True), lane="cpu")
    assert results.report("--check", status=1)["state"] == "incomplete"


def test_results_of_format_1_are_read(results):
    (results.directory / "old.json").write_text(
        '{"commit": "c0ffee", "finished": 1.5, "format": 1, "host": "laptop", "id": "old", '
        '"kind": "gusset-results", "lane": "", "left_out": [], "succeeded": true, "tests": '
        '[{"cache": "", "detail": "", "devices": 0, "flaky": false, "hardware": "", "kind": "cpu", '
        '"outcome": "passed", "seconds": 0.1, "series": [], "stack": "jax", "target": "a.py"}]}'
    )
    assert results.report("--check")["state"] == "passed"
