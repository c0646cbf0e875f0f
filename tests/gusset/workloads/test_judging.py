import json
import math
import re
import struct

import pytest
from tensorboardX import SummaryWriter

from gusset.errors import GussetError
from gusset.model.workloads.checks import Checks, Metric
from gusset.workloads.judging import baselines
from gusset.workloads.judging.verdict import judge
from gusset.workloads.logs import log_of, output_of


@pytest.fixture
def verdict(tmp_path):
    def run(*logs, known=(), **checks):
        for rank, text in enumerate(logs):
            log_of(tmp_path, rank).write_text(text)
        metrics = tuple(
            Metric.declared(k, {"better": "lower", **v})
            for k, v in checks.pop("metrics", {}).items()
        )
        stored = {"baseline_file": "b.json", "baselines": baselines.render(known)}
        return judge(
            "a:b#c", Checks(metrics=metrics, **stored, **checks), "1 x 8 H100", tmp_path, len(logs)
        )

    return run


def problems(verdict):
    return " ".join(verdict.problems + verdict.departures)


def lines(*values):
    return "".join(
        f"INFO {json.dumps({'step': i, 'x': v})} and more\n" for i, v in enumerate(values, 1)
    )


def test_a_pattern_reads_exponents_and_units(verdict):
    metric = {"pattern": "step {step}: {number}s"}
    found = verdict("step 2: 1.5e-03s\nstep 1: -.5E+2s\nstep 3: 12,345.5s", metrics={"x": metric})
    assert found.measurements[0].series == {1: -50, 2: 0.0015, 3: 12345.5}


@pytest.mark.parametrize(
    ("log", "settings"),
    [
        (lines(2, 1, math.nan), {}),
        (lines(2, 1, None), {}),
        (lines(2, 1) + '|###| {lr=0.1} {"step": 3}{"step": 3, "x": NaN}', {}),
        (lines(2, 1) + '{"step": 3, "x": NaN, "y', {}),
        (lines(2, 1) + '{"step": 3, "x": nan}', {}),
        (lines(2, 1, math.nan) + lines(2, 1, 0), {}),
        ("x 2\nx 1\nx NaN", {"pattern": "x {number}"}),
        ("x 2\nx 1\nx -inf", {"pattern": "x {number}"}),
    ],
)
def test_a_final_nan_on_any_rank_fails(verdict, log, settings):
    found = verdict(lines(2, 1, 0) + "x 2", log, metrics={"x": {**settings, "warmup": 0}})
    assert "x at step 3 on rank 1: expected a finite number" in problems(found)


@pytest.mark.parametrize(
    ("settings", "steps", "expected"),
    [
        ({"warmup": 1, "max": 2, "min": 2}, 4, ""),
        ({"unit": "s", "max": 2}, 0, "x (mean): expected at most 2 s, measured 4 s."),
        ({"of": "last", "min": 3.5}, 0, "x (last): expected at least 3.5, measured 3."),
        ({"falls": True}, 0, ""),
        ({"falls": True, "warmup": 1}, 0, "expected it to fall, measured 1 in the first"),
        ({}, 5, "Steps of x on rank 0: expected 5, measured 4."),
        ({"json": "y"}, 0, "x never appeared"),
        ({"warmup": 4}, 0, "no value after its warm-up"),
        ({"baseline": "bounds"}, 0, "no baseline for 1 x 8 H100 in b.json. Run ./gusset baseline"),
    ],
)
def test_bounds(verdict, settings, steps, expected):
    found = problems(verdict(lines(10, 1, 2, 3), metrics={"x": settings}, steps=steps))
    assert expected in found and bool(found) == bool(expected)


def test_only_a_worse_value_departs_from_its_own_hardwares_baseline(verdict):
    known = [
        baselines.measure(h, "x", "", runs)
        for h, runs in (("1 x 8 A100", [9, 9]), ("1 x 8 H100", [1, 1]))
    ]

    def departs(better, value):
        metric = {"better": better, "baseline": "bounds"}
        return problems(verdict(lines(value), known=known, metrics={"x": metric}))

    assert not departs("lower", 0.5) and not departs("lower", 1.01) and not departs("higher", 2)
    assert "expected at most 1.015 (the baseline's mean is 1), measured 2" in departs("lower", 2)
    assert "expected at least 0.985" in departs("higher", 0.9)


def test_a_curve_is_compared_at_each_step(verdict):
    known = [baselines.measure("1 x 8 H100", "x", "", [3, 3], [{1: 4, 2: 2}] * 2)]
    options = {"known": known, "metrics": {"x": {"baseline": "curve"}}}
    assert not problems(verdict(lines(4.3, 1.9), **options))
    assert "step 2: expected 2, measured 1.7" in problems(verdict(lines(4.3, 1.7), **options))
    assert "not the 2 of its baseline" in problems(verdict(lines(4), **options))


def test_bounds_widen_with_noise_and_few_runs():
    for freedom, published in ((1, 63.657), (4, 4.604), (30, 2.750)):
        assert baselines.student_t(0.99, freedom) == pytest.approx(published, rel=1e-3)
    few, many = (baselines.measure("", "", "", [9, 11] * n) for n in (2, 20))
    assert few.high > many.high > 11 and baselines.parse("", baselines.render([few])) == [few]


@pytest.mark.parametrize(
    "text",
    [
        " ",
        "[]",
        '{"format": 1}',
        "<<<<<<< HEAD",
        '{"format": 1, "baselines": [{"mean": 1}]}',
        '{"format": 2}',
        baselines.render([baselines.Baseline("", "", "", 2, 1, 0, math.nan)]),
    ],
)
def test_a_damaged_baseline(text):
    with pytest.raises(GussetError, match=r"b\.json (is damaged|was written by a newer)"):
        baselines.parse("b.json", text)


def test_logs_and_artifacts_of_every_rank(verdict, tmp_path):
    for rank in (0, 1):
        (output_of(tmp_path, rank) / "plugins").mkdir(parents=True)
        (output_of(tmp_path, rank) / "plugins/host.xplane.pb").touch()
    found = verdict(
        "ready\n",
        "NCCL WARN no route\ndone\n",
        require_logs=("^ready$", "done", "saved"),
        forbid_logs=("WARN", "ERROR"),
        artifacts=(("*.xplane.pb", 1), ("*.core", 0)),
    )
    assert found.problems == [
        "Rank 1 logged the forbidden 'WARN': NCCL WARN no route",
        "No rank logged the required 'saved'.",
        "Files that match *.xplane.pb: expected 1, found 2: rank-0/plugins/host.xplane.pb, "
        "rank-1/plugins/host.xplane.pb.",
    ]


def test_tensorboard_events_from_a_real_writer(verdict, tmp_path):
    with SummaryWriter(output_of(tmp_path, 0) / "board") as writer:
        writer.add_text("notes", "learning/loss")
        for step, value in ((0, 4.5), (1, 0.0), (300, 0.25)):
            writer.add_scalar("learning/loss", value, step)
            writer.add_scalar("learning/loss_scale", 99, step)
    metrics = {"x": {"tensorboard": "learning/loss"}}
    assert verdict("", metrics=metrics).measurements[0].series == {0: 4.5, 1: 0, 300: 0.25}
    (events,) = tmp_path.rglob("*tfevents*")
    events.write_bytes(events.read_bytes()[:-9])
    assert "is damaged" in problems(verdict("", metrics=metrics))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "needs a direction"),
        ({"better": "low"}, "Did you mean 'lower'"),
        ({"better": "lower", "warm_up": 1}, "Did you mean 'warmup'"),
        ({"better": "lower", "max": "1"}, "Give a float"),
        ({"better": "lower", "pattern": "loss (.*)"}, "must have {number} once"),
        ({"better": "lower", "pattern": "({number}"}, "no regular expression"),
        ({"better": "lower", "json": "a", "tensorboard": "b"}, "Keep one"),
    ],
)
def test_a_badly_declared_metric(settings, message):
    with pytest.raises(GussetError, match=message):
        Metric.declared("x", settings)


def test_min_and_max_hold_on_every_rank_that_reports(verdict):
    logs = (lines(9, 1), "", lines(9, 5), lines(1, 6))
    assert verdict(*logs, metrics={"x": {"max": 2, "warmup": 1}}).problems == [
        "x (mean): expected at most 2 on rank 2, measured 5. It is out of bounds on 1 more of the "
        "4 ranks."
    ]


def test_a_rank_that_stops_within_the_warm_up_is_not_taken_to_be_in_bounds(verdict):
    logs = (lines(9, 1), lines(9))
    assert not problems(verdict(*logs, metrics={"x": {"warmup": 1}}))
    found = problems(verdict(*logs, metrics={"x": {"max": 2, "warmup": 1}}))
    assert found == "x has no value after its warm-up of 1 steps on rank 1."


@pytest.mark.parametrize(
    ("log", "settings"),
    [
        (lines(2, 1e9) + lines(2, 1), {"max": 10}),
        (lines(2, -1e9) + lines(2, 1), {"min": 0}),
        (lines(2, 1e9) + lines(2, 1), {"max": 10, "warmup": 1}),
        (lines(3, 2, 1) + lines(1e9), {"max": 10, "of": "last"}),
        (lines(2, 1) + lines(9, 8), {"falls": True}),
        ('{"x": 1e9}\n' + lines(2, 1), {"max": 10}),
        ('{"step": 10, "x": 1}\n{"step": 20, "x": 1}\n{"x": 1e9}', {"max": 10, "warmup": 1}),
        ('{"step": 1, "x": 1e9, "x": 1}', {"max": 10}),
        ("1 x 1e9\n1 x 1\n", {"max": 10, "pattern": "{step} x {number}"}),
        (lines(2, 1) + "{'x': 1e9}", {"max": 10}),
        (lines(2, 1) + "{'step': 3, 'x': tensor(1.0000e+09)}", {"max": 10, "warmup": 1}),
        (lines(2, 1) + "{'x': '1e+09'}", {"falls": True}),
        (lines(2, 1) + json.dumps({"x": 1e9}, indent=2), {"max": 10}),
        ("x:   1.0\nx:1000.0\n", {"max": 10, "pattern": "x:   {number}"}),
        ("x 1 s\nx Array(1e9, dtype=float32) s\n", {"max": 10, "pattern": "x {number} s"}),
        ("g 1.0 x 1\ng inf x 1e9\n", {"max": 10, "pattern": r"g [\d.]+ x {number}"}),
        ("x 1\n\x1b[2Kx 1e9\n", {"max": 10, "pattern": "^x {number}"}),
    ],
)
def test_no_value_is_hidden_by_another_or_by_its_form(verdict, log, settings):
    assert re.search(
        "expected (at most|at least|it to fall)", problems(verdict(log, metrics={"x": settings}))
    )


def test_a_repeated_step_is_held_to_the_baseline(verdict):
    known = [baselines.measure("1 x 8 H100", "x", "", [3, 3], [{1: 4, 2: 2}] * 2)]
    for kind, message in (("curve", "step 2: expected 2, measured 50"), ("bounds", "measured 15")):
        options = {"known": known, "metrics": {"x": {"baseline": kind}}}
        assert not problems(verdict(lines(4, 2) * 2, **options))
        assert message in problems(verdict(lines(4, 50) + lines(4, 2), **options))


def test_a_restarted_tensorboard_run_keeps_its_first_values(verdict, tmp_path):
    for attempt, value in enumerate((1e9, 1)):
        with SummaryWriter(output_of(tmp_path, 0), filename_suffix=f".{attempt}") as writer:
            writer.add_scalar("loss", value, 1)
    found = verdict("", metrics={"x": {"tensorboard": "loss", "max": 10}})
    assert "expected at most 10, measured 5e+08 in the order of the log" in problems(found)


@pytest.mark.parametrize(
    "log",
    [
        lines(50, 4, 3) + lines(50, 4.1, 3, 2),
        lines(50, 4, 3) + '{"step": 3, "x": 3.1}\n{"step": 4, "x": 2}',
        "".join(f"{ {'x': v} }\n{json.dumps({'x': v})}\n" for v in (50, 4, 3, 2)),
        "{'x': 'mse', 'max_x': inf} best x: inf, x: info\n" + lines(50, 4, 3, 2) + "val_x=nan",
    ],
)
@pytest.mark.parametrize("bound", [{"max": 3.5}, {"max": 2, "of": "last"}])
def test_a_sound_run_may_resume_and_print_what_it_likes(verdict, log, bound):
    found = verdict(log, steps=4, metrics={"x": {"warmup": 1, "falls": True, **bound}})
    assert not problems(found) and found.measurements[0].series[4] == 2


SPELLINGS = [
    *("nan", "-inf", "NaN", "Infinity", "'nan'", "   nan", "[nan]", "np.float32(nan)"),
    *("tensor(nan, device='cuda:0', grad_fn=<NllLossBackward0>)", "tensor([inf])"),
    *("Array(nan, dtype=float32)", "<tf.Tensor: shape=(), dtype=float32, numpy=nan>"),
]


@pytest.mark.parametrize("value", SPELLINGS)
@pytest.mark.parametrize(
    ("line", "pattern"),
    [
        ("{'step': 3, 'x': @}", ""),
        ('{"step": 3, "x": @}', ""),
        ('{"step": 3, "train": {"x": @}}', ""),
        ('{"message": "{\\"x\\": @}"}', ""),
        ("3/9 [00:01, lr=0.1, x=@]", ""),
        ("x: @", "x: {number}"),
        ("x: @", "x: {number} ms"),
        ("x: @ g: nan", r"x: {number} g: \d+\.\d{2}"),
        ("g: nan x: @ ms", r"g: \d+ x: {number} ms"),
    ],
)
def test_a_nan_fails_however_it_is_printed(verdict, line, pattern, value):
    log = lines(2, 1) + "g: 1 x: 2 ms\nx: 2 g: 1.00\n" + line.replace("@", value)
    found = verdict(log, metrics={"x": {"pattern": pattern} if pattern else {}})
    assert "expected a finite number" in problems(found)


def test_a_metric_in_another_form_alone_is_pointed_out(verdict):
    assert "only in another form" in problems(verdict("{'x': 1.5}", metrics={"x": {}}))


def test_a_comma_between_columns_is_no_part_of_a_step(verdict):
    found = verdict("10,250,7.5\n", metrics={"x": {"pattern": "^{step},{number},"}})
    assert found.measurements[0].series == {10: 250}


def test_huge_finite_values_have_a_mean(verdict):
    found = verdict(lines(1e308, 1e308), metrics={"x": {"max": 1}})
    assert "measured 1e+308" in problems(found)


@pytest.mark.parametrize(
    ("log", "settings"),
    [
        ('{"step": 10.0, "x": 2.5}\n{"step": "1000", "x": "-1e-3"}', {}),
        ('{ "step" : 10, "x" : 2.5 }\r{ "step" : 1000, "x" : -0.001 }', {}),
        ('{"step": 10, "é": 2.5}\n{"step": 1000, "\\u00e9": -0.001}', {"json": "é"}),
        ('"x": 7,\n{"step": 10, "x": 2.5} {"a": {"x": 7}}\n{"step": 1000, "x": -0.001}', {}),
        ("10 a x 2.5\r1000 a x -0.001\r", {"pattern": "{step} .*x {number}"}),
        ("10 x 2.5\r\n1,000 x -0.001\r\n", {"pattern": "^{step} x {number}$"}),
        ("10 x \x1b[1;32m2.5\x1b[0m\n1000 x -0.001", {"pattern": "{step} x {number}"}),
        ("at 10: x=2.5\nat 1000: x=-1e-3", {"pattern": "at.*{step}: x.*{number}"}),
        ("10,2.5,7\n1000,-.001,7", {"pattern": "^{step},{number}"}),
        ("".join(["10 x 2.5\r"] * 300_000) + "1000 x -0.001", {"pattern": "{step} x {number}"}),
    ],
    ids=range(10),
)
def test_logs_as_programs_write_them(verdict, log, settings):
    assert verdict(log, metrics={"x": settings}).measurements[0].series == {10: 2.5, 1000: -0.001}


@pytest.mark.parametrize(
    ("log", "settings", "message"),
    [
        (lines(1) + '{"step": 2, "x": 9,}', {}, 'x in rank-0.log: this is not JSON: {"step": 2'),
        (lines(1) + '{"step": 2, "x": 9, "y', {}, "this is not JSON"),
        ("x 2,5\n", {"pattern": "x {number}"}, "2,5 could be one number or two"),
        ("x 1_000\n", {"pattern": "x {number}"}, "1_000 could be one number or two"),
    ],
)
def test_a_value_is_not_guessed_at_or_passed_over(verdict, log, settings, message):
    assert message in problems(verdict(log, metrics={"x": settings}))


def test_a_rotten_event_and_two_runs_of_one_tag(verdict, tmp_path):
    metrics = {"x": {"tensorboard": "loss"}}
    for run in ("train", "validation"):
        with SummaryWriter(output_of(tmp_path, 0) / run) as writer:
            writer.add_scalar("loss", 1.0, 1)
    assert "rank-0/train and rank-0/validation" in problems(verdict("", metrics=metrics))
    (events,) = tmp_path.rglob("train/*tfevents*")
    events.write_bytes(events.read_bytes().replace(struct.pack("<f", 1), struct.pack("<f", 2)))
    assert "wrong checksum" in problems(verdict("", metrics=metrics))


ONE = baselines.measure("H100", "x", "", [1, 1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (baselines.render([ONE, ONE]), "it has x on H100 twice"),
        (baselines.render([ONE]).replace('"low"', '"high": 9, "low"'), "it has high twice"),
        (baselines.render([ONE]).replace("1.015", "9" * 400), "too large"),
    ],
    ids=["merged", "edited", "huge"],
)
def test_an_ambiguous_baseline(text, cause):
    with pytest.raises(GussetError, match=cause):
        baselines.parse("b.json", text)
