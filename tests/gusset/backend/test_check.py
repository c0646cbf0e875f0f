"""`check`, held against bare mypy."""

import re
import subprocess
import sys

import pytest

from tests.support.stores import own_wheels
from tests.support.wheels import wheel

# It makes an error of each call of `forbidden`.
PLUGIN = """
from mypy.plugin import Plugin
class Forbid(Plugin):
    def get_function_hook(self, name):
        def hook(call):
            call.api.fail(f"{__name__} forbids it", call.context)
            return call.default_return_type
        return hook if name.endswith(".forbidden") else None
def plugin(version):
    return Forbid
"""


def typed(version, result):
    code = f"def size() -> {result}: ...\ndef forbidden() -> None: ...\n"
    files = {"typed/__init__.py": code, "typed/py.typed": "", "typed/plugin.py": PLUGIN}
    return wheel("typed", version, files)


@pytest.fixture(autouse=True)
def served(index):
    index.add(*own_wheels("mypy"), typed("1.0", "int"), typed("2.0", "str"))


def findings(output):
    return sorted(re.findall(r"(?m)^\S+\.pyi?:\d+: .*", output))


def test_it_finds_what_mypy_does_with_the_projects_configuration(repo, tmp_path):
    config = """
        [tool.mypy]
        files = ["src", "tests"]
        exclude = ["/old/"]
        mypy_path = "stubs"
        plugins = ["typed.plugin"]
        disallow_untyped_defs = true
    """
    wrong = "x: str = 1\n"
    files = {
        "pyproject.toml": config,
        "src/lab/__init__.py": "import typed\nx: str = typed.size()\ntyped.forbidden()\n",
        "src/lab/fast.py": wrong,
        "src/lab/fast.pyi": "def f(x): ...\n",
        "src/lab/old/first.py": wrong,
        "stubs/native.pyi": "VERSION: int\n",
        "tests/test_lab.py": "import lab, native\ny: int = lab.x\nz: str = native.VERSION\n",
        "scripts/tool.py": wrong,
    }
    repo.declare(files, ["typed==1.0"], "")
    ours = findings(repo.pants("check", "toy::", fails=True).output)
    repo.pants("export", "--resolve=cpu")
    python = repo.root / "dist/export/python/virtualenvs/cpu/bin/python"
    (site,) = python.parents[1].glob("lib/*/site-packages")
    start = f"import sys, mypy.main; sys.path.append({str(site)!r}); mypy.main.main()"
    command = [sys.executable, "-c", start, f"--python-executable={python}"]
    command += [f"--cache-dir={tmp_path}"]
    # mypy would list the directories of PYTHONPATH, and so depend on all of this repository.
    bare = subprocess.run(command, cwd=repo.root / "toy", env={}, capture_output=True, text=True)
    assert ours == [f"toy/{line}" for line in findings(bare.stdout)] and len(ours) == 5

    # As with mypy, a file that is named is checked whatever the configuration says.
    output = repo.pants("check", "toy/scripts:").output
    assert "Nothing to check" in output and "Preparing an environment" not in output
    for command in ("./pants check toy/scripts/tool.py", "cd toy; ../pants check scripts/tool.py"):
        assert "toy/scripts/tool.py:1" in repo.run("sh", "-c", command, fails=True).output


def test_each_file_is_checked_against_its_own_stack(repo):
    use = "import typed\nx: int = typed.size()\n"
    repo.write(
        {
            "toy/BUILD": """
                accelerator_stack(name="one", accelerator="cpu", requirements=["typed==1.0"])
                accelerator_stack(name="two", accelerator="cpu", requirements=["typed==2.0"])
                python_sources(overrides={"second.py": {"stack": ":two"}})
                accelerator_tests(name="tests", stacks=[":one", ":two"])
            """,
            **{f"toy/{name}.py": use for name in ("plain", "second", "test_both")},
        }
    )
    repo.lock("one", "two")
    output = repo.pants("check", "toy::", fails=True).output
    assert "toy/plain.py names no stack" in output and "[gusset].default_stack" in output
    output = repo.pants("--gusset-default-stack=onw", "check", "toy::", fails=True).output
    assert "Did you mean 'one'?" in output

    output = repo.pants("--gusset-default-stack=one", "check", "toy::", fails=True).output
    first, second = output.split("toy:one:")[1].split("toy:two:")
    assert "no issues found in 2 source files" in first
    assert [each.split(":")[0] for each in findings(second)] == [
        "toy/second.py",
        "toy/test_both.py",
    ]
    output = repo.pants("--gusset-mypy-stack=one", "check", "toy/second.py", fails=True).output
    assert "toy:one, whose lock has no mypy" in output


def test_the_cache_sees_every_edit_and_a_stacks_own_mypy_is_used(repo):
    files = {
        "mypy.ini": "[mypy]\nplugins = lab.plugin\n",
        "src/lab/__init__.py": "",
        "src/lab/plugin.py": PLUGIN,
        "src/lab/low.py": "def forbidden() -> None: ...\nforbidden()\nX: int\n",
        "src/lab/high.py": "from lab.low import X\ny: int = X\n",
    }
    repo.declare(files, ["mypy"], "")
    followed = "toy/src/lab/low.py:2: error: lab.plugin forbids it  [misc]"

    def check():
        result = repo.pants("check", "toy/src/lab/high.py", fails=True)
        assert "from 3rdparty:gusset" not in result.output
        return findings(result.output)

    assert check() == [followed]
    (cache,) = (each for each in repo.store.root.glob("mypy/*") if "lab.plugin" in text_of(each))
    repo.write({"toy/src/lab/low.py": files["src/lab/low.py"].replace("X: int", "X: str")})
    assert [each.split(": error")[0] for each in check()] == [
        "toy/src/lab/high.py:2",
        "toy/src/lab/low.py:2",
    ]
    # This comes from the cache, which was written in another sandbox.
    repo.write({"toy/src/lab/high.py": "import lab.low\n"})
    assert check() == [followed]

    # A killed run leaves this mark, and perhaps half of a file.
    for path in [cache / "in-use", *cache.glob("*/*.db")]:
        path.write_text("half")
    repo.write({"toy/src/lab/high.py": "import lab.low  # Again.\n"})
    assert check() == [followed]


def text_of(cache):
    return "".join(path.read_text("latin-1") for path in cache.rglob("*") if path.is_file())


def test_modules_of_one_name_are_told_apart(repo):
    wrong = "x: str = 1\n"
    names = ["a/src/util.py", "b/src/util.py", "one/main.py", "two/main.py"]
    repo.declare(dict.fromkeys(names, wrong), targets="")
    output = repo.pants("check", "toy::", fails=True).output
    assert [each.split(":")[0] for each in findings(output)] == [f"toy/{name}" for name in names]
