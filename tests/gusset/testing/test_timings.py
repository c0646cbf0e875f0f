import pytest

from gusset.model.execution.junit import Cases
from gusset.model.tests import timings
from gusset.model.tests.results import Outcome, Record, unequal_shards
from gusset.model.tests.timings import Timing


def record(target, seconds, outcome=Outcome.PASSED, kind="cpu", cases=50, **more):
    return Record(target, "s", kind, outcome=outcome, seconds=seconds, cases=Cases(cases), **more)


def test_a_run_that_was_cut_short_does_not_shorten_a_tests_time(tmp_path):
    timings.update(tmp_path, [record(name, 60) for name in "abcd"])
    later = [record("a", 1), record("b", 1, Outcome.FAILED), record("c", 1, partial=True)]
    timings.update(tmp_path, [*later, record("d", 0, Outcome.NOT_RUN)])
    expected = [Timing("a", 1), Timing("b", 60, failed=True), Timing("c", 60), Timing("d", 60)]
    assert list(timings.read(tmp_path).values()) == expected


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b"\xff",
        b"[]",
        b'{"format": 2, "tests": [{"target": "a", "seconds": 1}]}',
        b'{"format": 1, "tests": [{"target": "a", "seconds": NaN}]}',
    ],
)
def test_timings_that_cannot_be_used_are_replaced(tmp_path, text):
    (tmp_path / timings.FILE).write_bytes(text)
    assert timings.read(tmp_path) == {}
    timings.update(tmp_path, [record("b", 2)])
    assert timings.read(tmp_path) == {"b": Timing("b", 2)}


def test_failures_start_first_and_then_the_longest_while_devices_take_turns_with_cores():
    known = [Timing("long", 90), Timing("red", 1, True), Timing("x", 5), Timing("y", 5)]
    cpu = [(["new"], "cpu"), (["x", "y"], "cpu"), (["long"], "cpu"), (["red"], "cpu")]
    tests = [*cpu, (["g1"], "gpu"), (["g2"], "gpu")]
    order = timings.starting_order(tests, {timing.target: timing for timing in known})
    assert [tests[n][0][0] for n in order] == ["red", "g1", "long", "x", "g2", "new"]


@pytest.mark.parametrize(
    ("longest", "cores", "shards"),
    [
        (record("a", 100), 8, 6),
        (record("a", 100, cases=3), 8, 3),
        (record("a", 100, cases=1), 8, None),
        (record("a", 100), 1, None),
        (record("a", 40), 2, None),
        (record("a", 100, cache="local"), 8, None),
        (record("a", 100, kind="gpu"), 8, None),
    ],
)
def test_shards_are_suggested_where_they_would_shorten_the_run(longest, cores, shards):
    others = [record(f"t{n}", 5) for n in range(10)]
    assert timings.worth_sharding([*others, longest], cores) == (shards and (longest, shards))


def test_shards_are_compared_only_with_those_of_the_same_test():
    splits = [("a@shard=1,stack=x", "1"), ("a@shard=2,stack=x", "1"), ("a@shard=1,stack=y", "2")]
    assert unequal_shards([*splits, ("a@shard=3,stack=x", "")]) == []
    (complaint,) = unequal_shards([*splits, ("a@shard=2,stack=y", "3")])
    assert "a@stack=y" in complaint
    assert unequal_shards((f"a@args=x,shard={n},stack=y", str(n)) for n in (1, 2))
