"""A project's BUILD file covers the code and the tests below it."""

PASSES, FAILS = "def test_good(): pass\n", "def test_bad(): assert 0\n"
USES = "from lab.deep.maths import ANSWER\ndef test_it(): assert ANSWER == 42\n"


def test_a_new_directory_needs_no_tailor(repo):
    repo.project({"lab/__init__.py": "", "tests/test_a.py": PASSES})
    repo.commit()
    repo.write({"toy/lab/deep/maths.py": "ANSWER = 42", "toy/tests/new/test_b.py": USES})
    assert "Needed files" not in repo.pants("test", "toy::").output
    assert repo.outcomes() == {"tests/test_a.py": "passed", "tests/new/test_b.py": "passed"}
    repo.pants("tailor", "--check", "toy::")

    # Each directory has the addresses that a BUILD file there would give it.
    listed = repo.pants("list", "toy/lab/deep", "toy/lab/deep/maths.py").stdout.split()
    assert "toy/lab/deep/maths.py" in listed
    repo.pants("test", "toy/tests/new/test_b.py@stack=cpu")
    assert list(repo.outcomes()) == ["tests/new/test_b.py"]
    repo.commit()
    repo.write({"toy/lab/deep/maths.py": "ANSWER = 41"})
    repo.pants("--changed-since=HEAD", "test", fails=True)
    assert repo.outcomes() == {"tests/new/test_b.py": "failed"}


def test_a_nearer_build_file_takes_its_own_files_over(repo):
    near = "import os\ndef test_it(answer): assert os.environ['WHO'] == 'near'"
    files = {
        "near/BUILD": "accelerator_tests(stacks=['toy:cpu'], extra_env_vars=['WHO=near'])",
        "near/conftest.py": "import pytest\n@pytest.fixture\ndef answer(): pass",
        "near/test_a.py": near,
        "near/below/test_b.py": near,
        "some/BUILD": "files(name='data', sources=['test_data.py'])",
        "some/test_data.py": FAILS,
        "some/test_c.py": PASSES,
        "skipped/test_d.py": FAILS,
    }
    repo.project(files, "overrides={'skipped/**': {'skip_tests': True}}")
    assert "Needed files" not in repo.pants("test", "toy::").output
    assert repo.outcomes() == dict.fromkeys(
        ["near/test_a.py", "near/below/test_b.py", "some/test_c.py"], "passed"
    )


def test_it_has_what_pytest_collects(repo):
    files = {
        "pytest.ini": "[pytest]\ntestpaths = tests\npython_files = check_*.py\n"
        "addopts = --ignore=tests/old",
        "lab/test_helpers.py": "HELP = 1\n" + FAILS,
        "tests/check_a.py": "from lab.test_helpers import HELP\n" + PASSES,
        "tests/conftest.py": "collect_ignore_glob = ['win*']",
        "tests/windows/check_b.py": FAILS,
        "tests/old/check_c.py": FAILS,
        "tests/.hidden/check_d.py": FAILS,
        "tests/test_e.py": FAILS,
        "tests/{{template}}/check_f.py": FAILS,
        "examples/check_g.py": FAILS,
    }
    repo.project(files)
    output = repo.pants("test", "toy::").output
    assert repo.outcomes() == {"tests/check_a.py": "passed", "tests/windows/check_b.py": "no cases"}
    assert "Needed files" not in output and "not run" not in output
    repo.pants("tailor", "--check", "toy::")
    # As under pytest, a file that is named runs all the same.
    named = ["tests/windows/check_b.py", "examples/check_g.py"]
    repo.pants("test", *(f"toy/{name}" for name in named), fails=True)
    assert repo.outcomes() == dict.fromkeys(named, "failed")


def test_a_linked_directory_is_not_covered_twice(repo):
    repo.project({"src/lab/test_a.py": PASSES, "src/lab/maths.py": "", "packages/a/README": ""})
    (repo.root / "toy/packages/a/src").symlink_to("../../src")
    assert "toy/packages" not in repo.pants("list", "toy::").stdout
