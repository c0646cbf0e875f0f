"""Random changes to a toy repository: a warm daemon against none, and selection against keys.

GUSSET_EXAMPLES multiplies the rounds, and GUSSET_SEED chooses the changes.
"""

import os
import random
import shutil
import uuid

import pytest

from tests.support.repo import Repo
from tests.support.servers import Index
from tests.support.stores import runner_wheels
from tests.support.tools import require_namespaces

# Its sandbox and its request are all of a test's key that a repository decides.
TEST = """
def never_called():
    {uses}

def test_it():
    import hashlib, subprocess
    # By way of a variable, or it would be given all that it looks at.
    script = "find $D -type f -printf '%p %m ' -exec cat {{}} ';' -printf '\\\\0'"
    listed = subprocess.check_output(script, shell=True, env={{"D": "toy"}})
    seen = [open(".gusset/request.json", "rb").read(), *listed.split(bytes(1))]
    open("extra-output/key", "w").write(hashlib.sha256(str(sorted(seen)).encode()).hexdigest())
"""
USES = {
    "tests/a/test_model.py": "from lab.model import net",
    "tests/a/test_größe.py": "from lab import größe",
    "tests/b/test_next.py": "return 'lab.next.net.Net'",
    "tests/b/test_configs.py": "return open('toy/configs/x.yaml'), os.listdir('toy/linked')",
}
FILES = {
    "BUILD": "accelerator_stack(name='cpu', accelerator='cpu')",
    "macros.txt": "def tests(): accelerator_tests(stacks=['toy:cpu'], timeout=100)",
    "tests/a/BUILD": "tests()",
    "tests/b/BUILD": "tests()\ntest_needs(name='n', tests=['test_next.py'], inputs=['toy/*/*.yaml'])",
    "tests/a/data one\u3000two.txt": "1",
    "src/lab/BUILD": "python_sources()",
    "src/lab/größe.py": "",
    "src/lab/util.py": "",
    **{f"src/lab/{name}/BUILD": "python_sources()" for name in ("model", "next")},
    **{f"src/lab/{name}/net.py": f"NAME = '{name}'" for name in ("model", "next")},
    **{f"src/lab/{name}/conf/net.yaml": f"name: {name}" for name in ("model", "next")},
    **{f"{name}/x.yaml": name for name in ("configs", "other")},
}


class Changes:
    """Each public method is one change to the tree."""

    def __init__(self, repo, chance):
        self._repo, self._toy, self._chance = repo, repo.root / "toy", chance

    def _pick(self, *patterns):
        found = sorted(path for each in patterns for path in self._toy.glob(each) if path.is_file())
        return self._chance.choice(found)

    def _text(self):
        return f"# {self._chance.random():.12f}\n"

    def _toggle(self, name, text):
        path = self._toy / name
        path.unlink() if path.exists() else path.write_text(text)

    def _swap(self, one, other):
        (self._toy / one).rename(self._toy / "old")
        (self._toy / other).rename(self._toy / one)
        (self._toy / "old").rename(self._toy / other)

    def edit_code(self):
        self._pick("src/**/net.py", "src/lab/größe.py").write_text(self._text())

    def edit_data_and_keep_its_time(self):
        path = self._pick("**/*.yaml", "tests/a/data*")
        before = path.stat()
        path.write_text(self._text())
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def add_an_import(self):
        self._pick("src/**/net.py").write_text("import lab.util\n")

    def name_a_module_in_data(self):
        self._pick("src/**/net.yaml").write_text("_target_: lab.util.Thing\n")

    def swap_packages(self):
        self._swap("src/lab/model", "src/lab/next")

    def swap_data_directories(self):
        self._swap("configs", "other")

    def replace_a_directory(self):
        shutil.copytree(self._toy / "src/lab/model", new := self._repo.root / "dist/new")
        (new / "net.py").write_text(self._text())
        (self._toy / "src/lab/model").rename(old := self._repo.root / "dist/old")
        new.rename(self._toy / "src/lab/model")
        shutil.rmtree(old)

    def change_a_mode(self):
        path = self._pick("src/**/net.*", "configs/*")
        path.chmod(path.stat().st_mode ^ 0o111)

    def add_or_delete_data(self):
        self._toggle(self._chance.choice(["tests/b/é [x].json", "src/lab/model/a.png"]), "{}")

    def give_data_its_own_code(self):
        self._toggle("src/lab/next/conf/make.py", "")

    def add_or_delete_an_init(self):
        self._toggle(self._chance.choice(["src/lab/__init__.py", "tests/__init__.py"]), "")

    def fill_or_empty_an_init(self):
        path = self._toy / "src/lab/__init__.py"
        path.write_text("" if path.exists() and path.read_text() else "VALUE = 1\n")

    def retarget_a_link(self):
        target = "configs" if os.readlink(self._toy / "linked") == "other" else "other"
        (self._toy / "linked").unlink()
        (self._toy / "linked").symlink_to(target)

    def configure_pytest(self):
        name = self._chance.choice(["pytest.ini", "tests/a/pytest.ini"])
        (self._toy / name).write_text(f"[pytest]\n{self._text()}")

    def edit_the_macro(self):
        timeout = str(self._chance.randrange(101, 999))
        (self._toy / "macros.txt").write_text(FILES["macros.txt"].replace("100", timeout))

    def set_defaults(self):
        variable = f"A={self._chance.random()}"
        text = f"__defaults__({{accelerator_tests: dict(extra_env_vars=['{variable}'])}})"
        (self._toy / "tests/BUILD").write_text(self._chance.choice([text, ""]))

    def ignore_data(self):
        self._toggle("tests/a/.gitignore", "data*")


def keys(repo, *flags):
    shutil.rmtree(repo.root / "dist/test", ignore_errors=True)
    repo.pants(*flags, "test", "toy/tests::")
    found = {path.parent.name: path.read_text() for path in repo.root.glob("dist/test/*/key")}
    assert len(found) == len(USES)
    return found


def selected(repo, since="HEAD"):
    listed = repo.pants(f"--changed-since={since}", "list").stdout.split("\n")
    return {each.replace("/", ".").partition("@")[0] for each in listed if "@stack" in each}


def moved(before, after):
    return {name.partition("@")[0] for name in after if before[name] != after[name]}


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    repo, index = Repo(tmp_path_factory.mktemp("today")), Index(*runner_wheels())
    require_namespaces()
    repo.reset(index)
    repo.environ["PANTS_GUSSET_SANDBOX"] = "strict"
    repo.environ["PANTS_BUILD_FILE_PRELUDE_GLOBS"] = "['toy/macros.txt']"
    tests = {name: f"{TEST.format(uses=uses)}# {uuid.uuid4()}" for name, uses in USES.items()}
    repo.write({f"toy/{name}": text for name, text in {**FILES, **tests}.items()})
    (repo.root / "toy/linked").symlink_to("other")
    repo.lock("cpu")
    repo.commit()
    yield repo
    repo.stop()
    index.stop()


def test_selection_is_narrow_where_it_can_be(toy):
    for name, expected in {
        "src/lab/größe.py": {"toy.tests.a.test_größe.py"},
        "src/lab/next/conf/net.yaml": {"toy.tests.b.test_next.py"},
        "other/x.yaml": {"toy.tests.b.test_configs.py", "toy.tests.b.test_next.py"},
        "tests/a/README.md": set(),
    }.items():
        toy.write({f"toy/{name}": "# Edited"})
        assert selected(toy) == expected
        toy.commit()
        assert selected(toy, "HEAD~") == expected


def test_random_changes(toy):
    chance = random.Random(os.environ.get("GUSSET_SEED", "0"))
    changes = Changes(toy, chance)
    kinds = sorted(name for name in vars(Changes) if name[0] != "_")
    before = keys(toy)
    for _ in range(int(os.environ.get("GUSSET_EXAMPLES", 1))):
        history = [before]
        for kind in chance.sample(kinds, len(kinds)):
            getattr(changes, kind)()
            after = keys(toy)
            assert moved(before, after) <= selected(toy), kind
            if kind in ("swap_packages", "change_a_mode"):
                assert moved(before, after), kind
            if kind in ("swap_packages", "change_a_mode") or chance.random() < 0.05:
                assert after == keys(toy, "--no-pantsd"), kind
            toy.commit()
            history.append(before := after)

        # What git does to the tree must lead back to keys that have been seen.
        steps = chance.randrange(2, len(history) - 1)
        toy.git("checkout", "-q", f"HEAD~{steps}")
        assert keys(toy) == history[-1 - steps]
        toy.git("checkout", "-q", "-")
        changes.swap_packages()
        swapped = keys(toy)
        toy.git("stash", "-qu")
        assert keys(toy) == before
        toy.git("stash", "pop", "-q")
        toy.commit()
        toy.git("rebase", "-qf", "--keep-empty", f"HEAD~{steps}")
        before = keys(toy)
        assert before == swapped
    assert before == keys(toy, "--no-pantsd")


def test_a_change_to_what_git_ignores(toy):
    toy.write({"toy/tests/a/test_new.py": ""})
    assert "test_new.py" in toy.pants("list", "toy/tests/a:").stdout
    toy.write({".git/info/exclude": "test_new.py"})
    assert "test_new.py" not in toy.pants("list", "toy/tests/a:").stdout


def test_the_daemon_survives_a_misplaced_flag(toy):
    toy.pants("list", "toy:")
    assert "--output" in toy.pants("test", "toy::", "--output=all", fails=True).output
    assert "cheduler" not in toy.pants("list", "toy:").output
