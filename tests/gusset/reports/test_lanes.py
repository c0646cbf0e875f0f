import random

import pytest

from gusset.errors import GussetError
from gusset.model.hardware import Need
from gusset.model.queries import CiTest
from gusset.model.tests.timings import Timing
from gusset.reports import lanes

CPU = {"cpu": {"labels": ["ubuntu"]}}
RUNNERS = {
    **CPU,
    "eks": {"labels": ["ubuntu"], "hardware": "gpu", "cluster": "eks"},
    "gpu-h100": {"labels": ["h100"], "devices": 8, "memory_gb": 80, "compute_capability": "9.0"},
    "gpu-l4": {"labels": ["l4"], "devices": 1, "memory_gb": 24, "compute_capability": "8.9"},
    "tpu": {"labels": ["tpu"]},
}


@pytest.mark.parametrize(
    ("need", "nodes", "lane"),
    [
        (Need("cuda13", 0), 0, "cpu"),
        (Need("cpu", 16), 2, "cpu"),
        (Need("cuda13", 0.25), 0, "gpu-l4"),
        (Need("cuda13", 2), 0, "gpu-h100"),
        (Need("cuda13", 1, 40), 0, "gpu-h100"),
        (Need("cuda13", 1, 0, "9.0"), 0, "gpu-h100"),
        (Need("cuda13", 8), 2, "gpu-h100"),
        (Need("cuda13", 16), 2, "eks"),
        (Need("tpu", 4), 1, "tpu"),
        (Need("cuda13", 1, 0, "10.0"), 0, None),
        (Need("tpu", 16), 4, None),
    ],
)
def test_a_test_goes_to_the_smallest_runner_that_suits_it(need, nodes, lane):
    test = CiTest("t", "s", need, nodes)
    (chosen,), unsuited = lanes.divide([test], lanes.parse_runners(RUNNERS), 40, 8, {})
    assert (chosen.name, chosen.targets) == (lane or "cpu", ("t",))
    assert unsuited == ([] if lane else [test])


def test_shards_hold_each_test_once_and_keep_stacks_and_batches_together():
    tests = [
        CiTest(f"t{n}", f"stack{n % 4}", Need("cpu", 0), batch="b" * (n % 4 == 0))
        for n in range(100)
    ]
    runners = lanes.parse_runners(CPU)
    four, _ = lanes.divide(tests, runners, 10, 4, {})
    assert [set(lane.stacks) for lane in four] == [{f"stack{n}"} for n in range(4)]
    assert (four[3].name, four[3].shard) == ("cpu.4", "3/4")
    many, _ = lanes.divide(tests, runners, 10, 20, {})
    assert sorted(t for lane in many for t in lane.targets) == sorted(t.target for t in tests)
    assert sum("stack0" in lane.stacks for lane in many) == 1
    assert lanes.parse(lanes.render(many), "It") == many


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"cpu": {"label": ["x"]}}, "Did you mean 'labels'"),
        ({"cpu": ["x"]}, "must be a table"),
        ({"cpu": {"labels": "x"}}, "must be a table"),
        ({**CPU, "big": {"labels": ["x"]}}, "'big' needs `hardware`"),
        ({"gpu": {"labels": ["x"]}}, 'needs one with hardware = "cpu"'),
    ],
)
def test_bad_runners_are_explained(declared, message):
    with pytest.raises(GussetError, match=message):
        lanes.parse_runners(declared)


@pytest.mark.parametrize("seed", range(20))
def test_lanes_take_about_the_same_time(seed):
    chance = random.Random(seed)
    tests = [CiTest(f"t{n}", f"stack{n % 3}", Need("cpu", 0)) for n in range(120)]
    seconds = {test.target: chance.lognormvariate(2, 1.5) for test in tests}
    timings = {target: Timing(target, time) for target, time in seconds.items()}
    found, _ = lanes.divide(tests, lanes.parse_runners(CPU), 20, 6, timings)
    assert sorted(target for lane in found for target in lane.targets) == sorted(seconds)
    longest = max(sum(seconds[target] for target in lane.targets) for lane in found)
    assert longest <= 1.15 * max(*seconds.values(), sum(seconds.values()) / 6)
