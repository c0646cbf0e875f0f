import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gusset.errors import GussetError
from gusset.model.workloads.mesh import AXES, split

repeatable = settings(derandomize=True, database=None, deadline=None)
factors = st.fixed_dictionaries({axis: st.integers(1, 12) for axis in AXES})


@st.composite
def meshes(draw):
    """Degrees that fit, with their islands and the devices of each."""
    inside, across = draw(factors), {**draw(factors), "tensor": 1}
    degrees = {axis: inside[axis] * across[axis] for axis in draw(st.permutations(AXES))}
    return degrees, math.prod(across.values()), math.prod(inside.values())


def assert_tiles(values, islands, per_island):
    assert math.prod(values[f"ici_{axis}"] for axis in AXES) == per_island
    assert math.prod(values[f"dcn_{axis}"] for axis in AXES) == islands
    assert all(values[f"ici_{axis}"] * values[f"dcn_{axis}"] == values[axis] for axis in AXES)
    assert values["dcn_tensor"] == 1


@repeatable
@given(meshes())
def test_a_mesh_that_fits_keeps_its_degrees_and_tiles_the_devices(mesh):
    values = split(*mesh)
    assert values.items() >= mesh[0].items()
    assert_tiles(values, *mesh[1:])


@repeatable
@given(meshes(), st.sampled_from(AXES))
def test_any_one_axis_can_be_inferred(mesh, axis):
    degrees, *devices = mesh
    assert split({**degrees, axis: -1}, *devices) == split(*mesh)
    if axis != "pipeline":
        assert split({a: n for a, n in degrees.items() if a != axis}, *devices) == split(*mesh)


@repeatable
@given(meshes())
def test_no_axis_has_fast_links_that_an_earlier_one_could_use(mesh):
    values = split(*mesh)
    for place, axis in enumerate(AXES):
        later = math.prod(values[f"ici_{each}"] for each in AXES[place + 1 :])
        assert math.gcd(values[f"dcn_{axis}"], later) == 1


@repeatable
@given(meshes(), st.integers(2, 9))
def test_more_islands_go_to_data_parallelism_alone(mesh, times):
    degrees, islands, per_island = mesh
    before, after = split(*mesh), split({**degrees, "data": -1}, islands * times, per_island)
    assert after["data"] == times * before["data"]
    assert all(after[key] == before[key] for key in before if key.endswith(("tensor", "fsdp")))


@repeatable
@given(meshes(), st.sampled_from(AXES), st.integers(1, 9))
def test_a_wrong_degree_is_refused(mesh, axis, more):
    degrees, *devices = mesh
    with pytest.raises(GussetError, match="does not equal"):
        split({**degrees, axis: degrees[axis] + more}, *devices)


@settings(repeatable, max_examples=200)
@given(
    st.dictionaries(
        st.sampled_from([*AXES, "expert"]),
        st.integers(-2, 8) | st.sampled_from([True, None, 2.0, "2", 10**30]),
        max_size=3,
    ),
    st.integers(1, 8),
    st.integers(1, 8),
)
def test_anything_else_tiles_or_is_refused_with_a_message(declared, islands, per_island):
    try:
        values = split(declared, islands, per_island)
    except GussetError as error:
        assert any(axis in str(error) for axis in declared)
    else:
        assert all(type(n) is int and n in (-1, values[axis]) for axis, n in declared.items())
        assert_tiles(values, islands, per_island)
