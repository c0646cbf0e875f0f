"""Metric files past a limit are refused at once, in bounded memory."""

import json
import os
import struct
import tracemalloc

import pytest
from tensorboardX import SummaryWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c

from gusset.errors import GussetError
from gusset.model.workloads.checks import MAX_BASELINE_BYTES, Checks, Metric
from gusset.workloads import results
from gusset.workloads.judging import baselines, series
from gusset.workloads.judging.verdict import judge
from gusset.workloads.logs import log_of, output_of

MB = 10**6
PATTERN, BOARD = {"pattern": "x {number}"}, {"tensorboard": "x"}


@pytest.fixture
def log(tmp_path):
    log_of(tmp_path, 0).touch()
    return log_of(tmp_path, 0)


@pytest.fixture
def problems(tmp_path, log):
    def run(settings, **checks):
        metric = Metric.declared("x", {"better": "lower", **settings})
        tracemalloc.start()
        try:
            found = judge("a:b", Checks(metrics=(metric,), **checks), "", tmp_path, 1)
            assert tracemalloc.get_traced_memory()[1] < 12 * MB
        finally:
            tracemalloc.stop()
        return " ".join(found.problems)

    return run


@pytest.mark.parametrize("settings", [{}, PATTERN])
@pytest.mark.parametrize("at_its_end", [False, True])
def test_a_long_line_matters_only_if_it_has_the_metric(problems, log, settings, at_its_end):
    record, padding = '{"x": 1} x 1', " " * 30 * 2**20
    log.write_text(f"{padding}\n{record}\n")
    assert not problems(settings)
    log.write_text(padding + record if at_its_end else record + padding)
    assert "its line is over 500.0 kB long" in problems(settings)


def test_a_line_of_broken_objects(problems, log):
    log.write_text('{"x":' * 99_000)
    assert "over 100 broken JSON objects" in problems({})


def test_too_many_steps(problems, log, monkeypatch):
    monkeypatch.setattr(series, "MAX_STEPS", 1000)
    log.write_text("x 1\n" * 1000)
    assert not problems(PATTERN)
    log.write_text("x 1.0 and the rest of its line\n" * 500_000)
    assert "over 1,000 steps" in problems(PATTERN)


def test_too_many_repeats(problems, log, monkeypatch):
    monkeypatch.setattr(series, "MAX_REPEATS", 1000)
    log.write_text('{"step": 1, "x": 1}\n' * 2000)
    assert not problems({})
    log.write_text('{"step": 1, "x": 1}\n{"step": 1, "x": 2}\n' * 1000)
    assert "repeats its steps over 1,000 times" in problems({})


def test_a_huge_log_is_not_read(problems, log):
    os.truncate(log, series.MAX_FILE_BYTES + 1)
    assert problems({}, forbid_logs=("ERROR",)).count("rank-0.log is 10.0 GB") == 2


@pytest.mark.parametrize(
    ("size", "message"),
    [(series.MAX_FILE_BYTES, "wrong checksum"), (series.MAX_FILE_BYTES + 1, "is 10.0 GB")],
)
def test_an_event_file_of_zeros(problems, tmp_path, size, message):
    output_of(tmp_path, 0).mkdir()
    with (output_of(tmp_path, 0) / "events.out.tfevents.1").open("wb") as file:
        file.truncate(size)
    assert message in problems(BOARD)


def test_a_large_record_matters_only_if_it_has_the_metric(problems, tmp_path):
    def append(event):
        """With no checksum of its content, which takes seconds to make and is not read."""
        length = struct.pack("<Q", event.ByteSize())
        with next(tmp_path.rglob("*tfevents*")).open("ab") as file:
            file.write(length + struct.pack("<I", masked_crc32c(length)))
            file.write(event.SerializeToString() + bytes(4))

    with SummaryWriter(output_of(tmp_path, 0)) as writer:
        writer.add_scalar("x", 1, 1)
    image = Summary.Value(tag="image", image=Summary.Image(encoded_image_string=bytes(30 * MB)))
    append(Event(graph_def=b"\n\x01x" * 2 * MB))
    append(Event(step=1, summary=Summary(value=[image])))
    assert not problems(BOARD)
    append(Event(step=2, summary=Summary(value=[image, Summary.Value(tag="x", simple_value=1)])))
    assert "has x in a record of over 4.0 MB" in problems(BOARD)


def test_a_baseline_that_is_too_large_is_neither_read_nor_made():
    with pytest.raises(GussetError, match=r"b\.json is over 16\.0 MB"):
        baselines.parse("b.json", "[" * (MAX_BASELINE_BYTES + 1))
    with pytest.raises(GussetError, match=r"is over 16\.0 MB"):
        baselines.render([baselines.measure("x" * MAX_BASELINE_BYTES, "x", "", [1, 1])])
    curve = dict.fromkeys(range(baselines.MAX_CURVE_STEPS + 1), 1.0)
    with pytest.raises(GussetError, match="a curve holds up to 100,000"):
        baselines.measure("", "x", "", [1, 1], [curve, curve])


def test_an_error_does_not_quote_a_whole_baseline():
    with pytest.raises(GussetError, match="is damaged") as caught:
        baselines.parse("b.json", json.dumps({"format": 1, "baselines": [{"mean": "x" * MB}]}))
    assert len(str(caught.value)) < 400


def test_a_result_that_is_too_large_or_too_deep(tmp_path):
    (path := tmp_path / "result.json").write_text("[" * MB)
    with pytest.raises(GussetError, match=r"is not the result\.json"):
        results.read(path)
    os.truncate(path, results.MAX_FILE_BYTES + 1)
    with pytest.raises(GussetError, match=r"is over 128\.0 MB"):
        results.read(path)
