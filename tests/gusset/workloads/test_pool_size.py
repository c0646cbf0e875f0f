"""When nodes are asked for and given back, and which nodes may run tests."""

import random

import pytest

from gusset.devices.declared import contradiction, suitable_devices
from gusset.errors import GussetError
from gusset.model.hardware import Device, Inventory, Need
from gusset.model.workloads.workload import SlurmCluster
from gusset.workloads.pools.pool import Node, Pool

H100 = Device("gpu", "0", "NVIDIA H100 80GB HBM3", "580.65.06", 85.5, "9.0")


def pool_with(max_nodes, tests, size=2, kind="a", devices=1):
    pool = Pool(max_nodes, Node)
    for test in range(tests):
        pool.add(test, kind, size, devices)
    pool.resize(0)
    return pool


@pytest.mark.parametrize(
    ("max_nodes", "tests", "devices", "nodes"),
    [(4, 1, 1, 1), (4, 5, 1, 3), (4, 50, 1, 4), (0, 50, 1, 1), (4, 20, 0.1, 1), (4, 3, 2, 3)],
)
def test_it_asks_for_what_the_waiting_tests_would_fill(max_nodes, tests, devices, nodes):
    pool = pool_with(max_nodes, tests, devices=devices)
    pool.resize(100)
    assert [node.is_wanted for node in pool.nodes] == [True] * nodes


def test_the_first_node_to_come_is_used_and_those_still_queued_are_then_cancelled():
    pool = pool_with(2, 3)
    queued, first = pool.nodes
    first.is_ready = True
    assert list(pool.grant()) == [(0, first), (1, first)]
    pool.remove(0)
    assert list(pool.grant()) == [(2, first)]
    pool.resize(6)
    assert first.is_wanted and not queued.is_wanted


def test_the_last_node_stays_longer_unless_another_kind_needs_its_place():
    pool = pool_with(1, 1)
    pool.remove(0)
    pool.resize(20)
    (node,) = pool.nodes
    assert node.is_wanted
    pool.add(1, "b", 2, 1)
    pool.resize(21)
    assert pool.nodes == [node] and not node.is_wanted
    pool.drop(node)
    pool.resize(22)
    assert [node.kind for node in pool.nodes] == ["b"]


def test_a_test_waits_for_a_node_that_meets_its_minimums_and_asks_for_none():
    pool, need = pool_with(9, 2, size=1), Need("cuda13", 1, min_memory_gb=70)
    small, large = pool.nodes
    small.is_ready, small.suits = True, lambda _: False
    pool.remove(0)
    pool.remove(1)
    pool.add(2, "a", 1, 1, need)
    pool.resize(1)
    assert not list(pool.grant()) and len(pool.nodes) == 2
    large.is_ready = True
    assert list(pool.grant()) == [(2, large)]
    pool.drop(large)
    pool.add(3, "a", 1, 1, need)
    assert list(pool.grant()) == [(3, small)]  # Where it finds that it cannot run.


def test_without_a_maximum_each_kind_has_one_node():
    pool = pool_with(0, 9)
    pool.add(9, "b", 2, 1)
    pool.resize(1)
    assert [node.kind for node in pool.nodes] == ["a", "b"]


def test_a_lost_node_is_replaced_and_a_refused_one_is_not():
    pool = pool_with(3, 9)
    for was_refused, left in ((False, 3), (True, 2), (False, 2), (True, 1), (True, 0)):
        pool.drop(pool.nodes[0], was_refused=was_refused)
        pool.resize(1)
        assert len(pool.nodes) == pool.kinds["a"].limit == left


@pytest.mark.parametrize("seed", range(10))
def test_every_test_ends_and_no_limit_is_passed_whatever_is_preempted(seed):
    chance = random.Random(seed)
    pool = Pool(max_nodes := chance.randint(1, 6), Node)
    left = {test: (chance.choice("abc"), 4, chance.choice([0.25, 1, 1, 3])) for test in range(100)}
    for test, wish in left.items():
        pool.add(test, *wish)
    for now in range(2000):
        list(pool.grant())
        pool.resize(now)
        assert len(pool.nodes) <= max_nodes
        for node in list(pool.nodes):
            for place in "0123":
                assert sum(t.share for t in node.tests.values() if place in t.granted) <= 1
            assert node.is_wanted or not node.tests
            node.is_ready |= chance.random() < 0.3
            for test in [test for test in node.tests if chance.random() < 0.3]:
                assert left.pop(test)[0] == node.kind
                pool.remove(test)
            if not node.is_wanted or chance.random() < 0.02:
                pool.drop(node)
                for test in node.tests:
                    pool.add(test, *left[test])
    assert not left and not pool.nodes


@pytest.mark.parametrize(
    ("name", "model", "memory", "missing"),
    [
        ("H100 EFA", H100.model, 85.5, None),
        ("8xh100-80GB driver 580", H100.model, 85.5, None),
        ("A100 or H100", H100.model, 85.5, None),
        ("GH200 480GB", "NVIDIA GH200 480GB", 102.6, None),
        ("RTX4090", "NVIDIA GeForce RTX 4090", 25.8, None),
        ("v5e", "TPU v5e", 16, None),
        ("production", H100.model, 85.5, "H100"),
        ("A100", "NVIDIA A10", 24.1, "A10"),
        ("GH200", "NVIDIA H200", 150.7, "H200"),
        ("L40S", "NVIDIA L4", 24.1, "L4"),
        ("A100 80GB", "NVIDIA A100-SXM4-40GB", 42.9, "40GB"),
        ("A100 40 GB", "NVIDIA A100-SXM4-80GB", 85.9, "80GB"),
        ("H100 driver 58", H100.model, 85.5, "driver 580"),
    ],
)
def test_a_name_must_have_the_model_and_may_have_the_memory_and_driver(
    name, model, memory, missing
):
    device = Device("gpu", "0", model, H100.driver, memory)
    assert contradiction(name, device) == missing
    assert not contradiction(f"{name} {missing}", device)


def test_a_part_of_a_gpu_is_not_that_gpu():
    part = Device("gpu", "0", f"{H100.model} MIG 1g.10gb", H100.driver, 10, partition=True)
    assert contradiction("H100", part) == "MIG" and not contradiction("H100 MIG 10GB", part)
    eighth = Device("amdgpu", "0", "AMD Instinct MI300X gfx942 with 38 CUs", "6.16.6", 25.8)
    assert contradiction("MI300X", eighth) == contradiction("MI300X 192GB", eighth) == "24GB"
    assert not contradiction("MI300X 24GB", eighth)


@pytest.mark.parametrize(
    ("devices", "message"), [((), "a node of toy:c has none"), ((H100,), "2 were asked for")]
)
def test_a_node_with_too_few_devices_is_refused(devices, message):
    with pytest.raises(GussetError, match=message):
        suitable_devices(
            SlurmCluster("toy:c", "gpu", "H100", 1), Need("cuda13", 1), 2, Inventory(devices)
        )
