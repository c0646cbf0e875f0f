from gusset.model.stacks.pins import FOR_TESTS, REQUIRED
from gusset.model.stacks.slices import Slicer
from tests.support.wheels import wheel

GRAPH = {
    "flax": [REQUIRED],
    "jax": [REQUIRED, "flax"],
    "numpy": ["flax", "jax"],
    "jax-cuda13-plugin": [REQUIRED],
    "nvidia-cublas": [REQUIRED],
    "packaging": ["flax", "pytest"],
    "pytest": [FOR_TESTS],
    "pluggy": ["pytest"],
}


def slicer(graph=GRAPH):
    return Slicer(wheel(name).pin(*via) for name, via in graph.items())


def names(packages):
    return {package.name for package in packages}


def test_a_test_gets_its_imports_and_the_runner():
    assert names(slicer().for_test(["numpy"])) == {"numpy", "pytest", "pluggy", "packaging"}


def test_plugins_go_with_their_framework_even_when_listed_apart():
    assert names(slicer().of(["jax"])) == {"jax", "numpy", "jax-cuda13-plugin", "nvidia-cublas"}


def test_torch_gets_the_numpy_that_it_does_not_declare():
    assert names(slicer({"torch": [REQUIRED], "numpy": [REQUIRED]}).of(["torch"])) == {
        "torch",
        "numpy",
    }


def test_the_runner_does_not_ship():
    assert set(GRAPH) - names(slicer().shipped()) == {"pytest", "pluggy"}


def test_a_new_user_of_a_package_changes_no_other_slice():
    grown = {**GRAPH, "scipy": [REQUIRED], "numpy": ["flax", "jax", "scipy"]}
    assert slicer(grown).for_test(["jax"]) == slicer().for_test(["jax"])


def test_a_cycle_ends():
    assert names(slicer({"a": [REQUIRED, "b"], "b": ["a"]}).of(["b"])) == {"a", "b"}
