"""A hint appears only if it bears on the failure."""

import pytest

from gusset.inference.hints import git_hints, import_hints, sandbox_hints
from gusset.model.execution.findings import Lookups
from gusset.model.stacks.stack import Stack

SOUGHT = Lookups(programs=("file", "git"), libraries=("libaio",), hosts=("example.com",))
STACK = Stack("toy", "cpu", "cpu", "3.12", ())


def hints(text):
    return list(sandbox_hints(text, SOUGHT, "/checkout", has_network=False))


@pytest.mark.parametrize("text", ["assert 1 == 2", "no cuda", "No such file or directory: 'a.txt'"])
def test_what_was_looked_for_is_no_reason_for_a_hint(text):
    assert hints(text) == []


@pytest.mark.parametrize(
    ("text", "lacked"),
    [
        ("FileNotFoundError: [Errno 2] No such file or directory: 'git'", "git"),
        ("/bin/sh: 1: jq: not found", "jq"),
        ("libGL.so.1: cannot open shared object file", "libGL.so.1"),
        ("needs aio", "libaio"),
    ],
)
def test_a_program_or_a_library_that_the_failure_names(text, lacked):
    assert [hint.lacked for hint in hints(text)] == [lacked]


def test_the_network():
    (hint,) = hints("URLError: Temporary failure in name resolution")
    assert "tried example.com" in hint.text and not hint.lacked


def test_a_module_that_the_stack_lacks_but_not_a_misspelt_one_of_the_repository():
    lookups = Lookups(
        imports=("src/lab/modle", "tests/yaml"),
        failed_imports=("lab.modle /repository/a.py:1", "yaml /repository/tests/b.py:2"),
    )
    (hint,) = import_hints("No module named 'lab.modle'", lookups, STACK)
    assert hint.text.startswith("tests/b.py:2 imports yaml, but the stack toy:cpu does not")


def test_a_module_that_this_version_of_a_package_lacks():
    (hint,) = import_hints("ModuleNotFoundError: No module named 'jax.gone'", Lookups(), STACK)
    assert "It has jax. Add a version" in hint.text


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("ModuleNotFoundError: No module named 'yaml'", 1),
        ("/opt/venv/bin/python: No module named yaml", 1),
        ("AssertionError\nWithout plots: No module named 'yaml'", 0),
    ],
)
def test_a_module_that_the_output_names_only_if_that_ended_a_process(text, count):
    assert len(list(import_hints(text, Lookups(), STACK))) == count


def test_git_only_if_the_test_looked_for_it_and_the_failure_names_it():
    looked = Lookups(paths=(".git",))
    assert list(git_hints("Project root not found. Indicators: ['.git']", looked))
    assert not list(git_hints("assert '.gitignore' in names", looked))
    assert not list(git_hints("assert url.endswith('.git')", Lookups()))
