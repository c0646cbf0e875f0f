"""Gusset's targets and Pants's own, over the same Python files."""

import pytest

TARGETS = """
python_sources(sources=["lib.py", "plugin.py", "leaf.py", "tool.py"])
python_source(name="trainer", source="trainer.py", stack=":cpu")
python_tests(name="theirs", sources=["test_theirs.py"])
pex_binary(name="binary", entry_point="lib.py")
accelerator_tests(name="ours", sources=["test_ours.py"], stacks=[":cpu"])
accelerator_tests(
    name="without", sources=["test_without.py"], stacks=[":cpu"], dependencies=["!./plugin.py"]
)
"""
LOADS = "from toy import lib\ndef test_it(): assert lib.load().VALUE == 1"
FILES = {
    # Only Gusset follows this string.
    "lib.py": "import importlib\ndef load(): return importlib.import_module('toy.plugin')",
    "plugin.py": "from toy.leaf import VALUE",
    "leaf.py": "VALUE = 1",
    "tool.py": "import unheard_of",
    "trainer.py": "print('on the stack')",
    "test_theirs.py": LOADS,
    "test_ours.py": LOADS,
    "test_without.py": LOADS,
}
OURS, WITHOUT = "toy/test_ours.py:ours@stack=cpu", "toy/test_without.py:without@stack=cpu"
THEIRS = "toy/test_theirs.py:theirs"


@pytest.fixture
def mixed(repo):
    repo.declare(FILES, targets=TARGETS)
    return repo


def test_only_gussets_targets_gain_what_gusset_infers(mixed):
    for target in (THEIRS, "toy:binary"):
        listed = mixed.pants("dependencies", "--transitive", target).stdout
        assert listed.split() == ["toy/lib.py"]
    assert "cannot infer owners" in mixed.pants("dependencies", "toy/tool.py").output

    output = mixed.pants("test", "toy:ours", "toy:without").output
    assert f"{WITHOUT} needs toy/plugin.py" in output and f"{OURS} needs" not in output


def test_each_side_selects_its_own_targets(mixed):
    def selected(edited, *flags):
        mixed.commit()
        mixed.write({f"toy/{edited}": f"{FILES[edited]}\n# Edited.\n"})
        return {OURS, THEIRS} & {
            *mixed.pants("--changed-since=HEAD", *flags, "list").stdout.split()
        }

    assert selected("leaf.py") == {OURS}
    assert selected("lib.py") == {OURS, THEIRS}
    assert selected("plugin.py", "--changed-dependents=none") == set()


def test_a_file_runs_with_pex_unless_it_has_a_stack(mixed, index):
    no_pex = f"--pex-cli-url-template={index.origin}/pex"
    for goal in ("run", "repl"):
        assert "Pants downloads Pex" in mixed.pants(no_pex, goal, "toy/leaf.py", fails=True).output
    assert mixed.pants(no_pex, "run", "toy/trainer.py").stdout == "on the stack\n"
    mixed.pants(no_pex, "--gusset-default-stack=cpu", "run", "toy/leaf.py")


def test_a_stack_silences_pants_and_a_test_takes_no_module_from_it(repo):
    targets = """
        python_sources(sources=["lib.py", "plugin.py"], stack=":cpu")
        python_source(name="leaf", source="leaf.py")
        python_source(name="old", source="old.py", interpreter_constraints=["==3.9.*"])
        pex_binary(name="binary", entry_point="lib.py")
        accelerator_tests(name="doctests", sources=["leaf.py", "test_ours.py"], stacks=[":cpu"])
    """
    files = {
        "lib.py": f"import unheard_of\nfrom toy import leaf\n{FILES['lib.py']}",
        "test_ours.py": "import toy.old\nimport unheard_of",
        **dict.fromkeys(("plugin.py", "leaf.py", "old.py"), ""),
    }
    repo.declare(files, targets=targets)
    strict = ("--python-infer-unowned-dependency-behavior=error", "dependencies", "--transitive")
    assert repo.pants(*strict, "toy:binary").stdout.split() == ["toy/lib.py", "toy:leaf"]
    assert "toy:old" in repo.pants(*strict, "toy/test_ours.py").stdout.split()


def test_a_list_of_requirements_leaves_the_files_to_gusset(repo):
    targets = 'python_sources()\npython_requirement(name="r", requirements=["six"])'
    repo.declare(
        {name: FILES[name] for name in ("lib.py", "plugin.py", "leaf.py")}, targets=targets
    )
    assert repo.pants("dependencies", "toy/lib.py").stdout.split() == ["toy/plugin.py"]
