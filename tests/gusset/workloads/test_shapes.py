import itertools
import math
import re

import pytest

from gusset.errors import GussetError
from gusset.model.workloads import mesh, tpu_slices
from gusset.model.workloads.rows import filled_in
from gusset.workloads.launchers.interface import unique_name


@pytest.mark.parametrize(
    ("nodes", "declared", "ici", "dcn"),
    [
        (1, {"data": 1, "fsdp": 2, "tensor": 4}, (1, 2, 4), (1, 1)),
        (2, {"data": 4, "fsdp": 2, "tensor": 2}, (2, 2, 2), (2, 1)),
        (2, {"fsdp": 2, "tensor": 4}, (1, 2, 4), (2, 1)),
        (2, {"fsdp": 16, "tensor": 1}, (1, 8, 1), (1, 2)),
        (4, {"data": 2, "fsdp": -1, "pipeline": 2}, (1, 8, 1), (2, 1)),
    ],
)
def test_tensor_stays_in_a_node_and_fsdp_fills_it(nodes, declared, ici, dcn):
    values = mesh.split(declared, nodes, 8)
    assert tuple(values[f"ici_{axis}"] for axis in ("data", "fsdp", "tensor")) == ici
    assert (values["dcn_data"], values["dcn_fsdp"]) == dcn


@pytest.mark.parametrize(
    ("nodes", "declared", "message"),
    [
        (2, {"data": 1, "fsdp": 2, "tensor": 4}, "is 8, which does not equal the 16 devices"),
        (1, {"fsdp": 3}, "does not divide the 8 devices"),
        (2, {"tensor": 16}, "must stay within a node"),
        (1, {"fsdp": -1, "data": -1}, "only one axis"),
        (1, {"fspd": 2}, "Did you mean 'fsdp'"),
        (1, {"fsdp": 0}, "whole number"),
        (1, {"fsdp": "2"}, "whole number"),
    ],
)
def test_impossible_meshes(nodes, declared, message):
    with pytest.raises(GussetError, match=message):
        mesh.split(declared, nodes, 8)


def test_every_accepted_mesh_covers_each_node_and_all_nodes():
    accepted = 0
    for nodes, devices, *degrees in itertools.product([1, 2, 3, 4, 6], repeat=5):
        try:
            values = mesh.split(dict(zip(("fsdp", "tensor", "pipeline"), degrees)), nodes, devices)
        except GussetError:
            continue
        accepted += 1
        products = [math.prod(values[f"{link}_{a}"] for a in mesh.AXES) for link in ("ici", "dcn")]
        assert products == [devices, nodes]
    assert accepted > 200


@pytest.mark.parametrize(
    ("name", "hosts", "expected"),
    [
        ("v4-32", 0, ("tpu-v4-podslice", "2x2x4", 4, 4)),
        ("v5p-128", 0, ("tpu-v5p-slice", "4x4x4", 16, 4)),
        ("v5litepod-256", 0, ("tpu-v5-lite-podslice", "16x16", 64, 4)),
        ("v6e-1", 0, ("tpu-v6e-slice", "1x1", 1, 1)),
        ("v6e-8", 1, ("tpu-v6e-slice", "2x4", 1, 8)),
        ("v5p-4x4x12", 0, ("tpu-v5p-slice", "4x4x12", 48, 4)),
        ("v6e-2x4", 0, ("tpu-v6e-slice", "2x4", 2, 4)),
        ("tpu7x-8", 0, ("tpu7x", "2x2x1", 1, 4)),
    ],
)
def test_tpu_types(name, hosts, expected):
    found = tpu_slices.slice_of(name, hosts)
    assert (found.label, found.topology, found.hosts, found.chips_per_host) == expected


@pytest.mark.parametrize(
    ("name", "hint"),
    [("v5e-16", "v5litepod-16"), ("v4-12", "v4-16"), ("h100", "v6e"), ("v5p-4x4x6", "v5p-4x4x12")],
)
def test_unknown_tpu_types(name, hint):
    with pytest.raises(GussetError, match=hint):
        tpu_slices.slice_of(name)


@pytest.mark.parametrize(("name", "hosts"), [("v6e-16", 2), ("v4-16", 1), ("v6e-4", 4)])
def test_hosts_that_gke_does_not_have(name, hosts):
    with pytest.raises(GussetError, match="Remove `tpu_hosts`"):
        tpu_slices.slice_of(name, hosts)


def test_only_known_names_in_braces_are_filled_in():
    assert (
        filled_in('{nodes} ${nodes} {"a": {b}} {output}', {"nodes": 2})
        == '2 ${nodes} {"a": {b}} {output}'
    )
    with pytest.raises(GussetError, match="Did you mean 'ici_fsdp'"):
        filled_in("{ici_fspd}", {"ici_fsdp": 2})


@pytest.mark.parametrize("address", ["a:b#c", "a:É#_", f"a:{'Long_' * 30}#9"])
def test_names_are_unique_and_fit_a_pod_of_a_jobset(address):
    name = unique_name(address)
    assert name != unique_name(address)
    assert re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])", f"{name}-n-255-1023-abcde")
