"""The first-party code and data that tests and PEX files get."""

import json
import os

from gusset.model import limits
from tests.support.wheels import wheel

A, B = "toy/tests/test_a.py@stack=cpu", "toy/tests/test_b.py@stack=cpu"
KEY = f"-----BEGIN {'PRIVATE'} KEY-----\nAAAA"


def test_data_travels_with_tests(repo, tmp_path):
    # Only native code can look without being given what it looks for.
    listing = """
        import os
        def test_a():
            os.environ["HERE"] = os.path.dirname(__file__)
            assert os.system("find $HERE -type f -printf '%P\\\\n' >extra-output/seen") == 0
    """
    travels = ["a b.txt", "cert.pem", "configs/deep/é[1].yaml", "forced.log", "case/out.json"]
    stays = [".env", ".hidden/a", "README.md", "uv.lock", "id_rsa", "x.log", "nested/no.txt"]
    repo.declare(
        {
            "tests/test_a.py": listing,
            **{f"tests/{name}": "text" for name in (*travels, *stays)},
            "tests/.gitignore": "*.log",
            "tests/nested/.gitignore": "no.txt",
            "tests/server.pem": KEY,
            "tests/account.json": json.dumps({"private_key": KEY}),
            "tests/case/input.py": "",
            "other/test_c.py": "",
            "other/its_own.txt": "",
            "shared.txt": "shared",
        },
        targets="",
    )
    tests = repo.root / "toy/tests"
    repo.git("add", "-f", "toy/tests/forced.log")
    (tmp_path / "outside").write_text("secret")
    (tests / "leaves").symlink_to(os.path.relpath(tmp_path / "outside", tests))
    (tests / "leaves too").symlink_to(tmp_path)
    (tests / "circle").symlink_to("circle")
    (tests / "absolute.txt").symlink_to(repo.root / "toy/shared.txt")
    (tests / "to_a_dotfile").symlink_to(".env")
    (tests / "link.txt").symlink_to("../shared.txt")
    with (tests / "big.bin").open("wb") as big:
        big.truncate(limits.DATA_FILE.value + 1)

    repo.pants("test", "toy/tests/test_a.py")
    seen = next(repo.root.glob("dist/test/*/seen")).read_text().splitlines()
    assert sorted(seen) == sorted([*travels, "absolute.txt", "link.txt", "test_a.py"])
    repo.write({"toy/tests/README.md": "other", "toy/other/its_own.txt": "other"})
    assert "(memoized)" in repo.pants("test", "toy/tests/test_a.py").output
    repo.pants("list", "::")

    # As in a CI container, where git refuses a checkout that another user owns.
    repo.pants("test", "toy/tests/test_a.py", GIT_TEST_ASSUME_DIFFERENT_OWNER="1")
    assert "no.txt" not in next(repo.root.glob("dist/test/*/seen")).read_text()


def test_modules_that_no_import_names(repo):
    names = ("literal", "patched", "configured", "child", "plugin", "hidden", "unrelated")
    test = """
        import importlib, pathlib, subprocess, sys
        from unittest import mock
        import helpers
        from app import registry
        def test_a(from_plugin):
            importlib.import_module("app.literal")
            with mock.patch("app.patched.VALUE"): pass
            config = pathlib.Path(registry.__file__).with_name("conf") / "model.yaml"
            importlib.import_module(config.read_text().split()[1].rpartition(".")[0])
            subprocess.run([sys.executable, "-m", "app.child"], check=True, env={})
            subprocess.run([sys.executable, "toy/tools/convert.py"], check=True)
            assert registry.names() == ["one", "two"]
    """
    registry = """
        import pkgutil
        from app import backends
        def names(): return [each.name for each in pkgutil.iter_modules(backends.__path__)]
    """
    skips = "import pytest\ndef test_b(): pytest.importorskip('neddih.ppa'[::-1])"
    files = {
        **{f"src/app/{name}.py": "VALUE = 1" for name in names},
        **{f"src/app/backends/{name}.py": "" for name in ("__init__", "one", "two")},
        "src/app/plugin.py": "import pytest\n@pytest.fixture\ndef from_plugin(): pass",
        "src/app/__init__.py": "",
        "src/app/registry.py": registry,
        "src/app/conf/model.yaml": "_target_: app.configured.Model",
        "tools/convert.py": "import sibling",
        "tools/sibling.py": "",
        "tests/pytest.ini": "[pytest]\naddopts = -p app.plugin",
        "tests/helpers.py": "",
        "tests/BUILD": "accelerator_tests(stacks=['toy:cpu'])",
        "tests/test_a.py": test,
        "tests/test_b.py": skips,
    }
    repo.declare(files, targets="")
    assert repo.pants("test", A).outcome(A) == "ran"
    found = repo.pants("dependencies", "--transitive", A).stdout
    assert [name for name in names if f"app/{name}.py" not in found] == ["hidden", "unrelated"]

    result = repo.pants("test", B)
    assert result.outcome(B) == "ran" and f"- {B} needs toy/src/app/hidden.py" in result.output


def test_a_directory_that_a_package_hides_is_named(repo, index):
    index.add(wheel("idna", files={"idna/__init__.py": "", "idna/core.py": ""}))
    files = {"src/idna/core.py": "", "tests/test_a.py": "import idna.core\ndef test_a(): pass"}
    repo.declare(files, ["idna"], targets="")
    assert "- idna.core is hidden by idna of toy:cpu" in repo.pants("test", "toy::").output


def test_only_an_import_that_is_sure_to_run_stops_packaging(repo):
    files = {"src/app/main.py": "NAME = 'app.optional.Model'", "src/extra/x.py": ""}
    files |= {"src/app/optional.py": "import absent"}
    repo.declare(files, targets="accelerator_pex(name='pex', stack=':cpu', entry_point='app.main')")
    repo.pants("package", "toy:pex")
    repo.write({"toy/src/app/main.py": "import app.optional"})
    output = repo.pants("package", "toy:pex", fails=True).output
    assert "toy/src/app/optional.py:1 imports absent, which is neither in the stack" in output


def test_a_source_in_another_encoding(repo):
    test = "from toy import old\ndef test_a(): assert old.NAME == 'é' and old.used"
    repo.declare({"test_a.py": test, "old.py": "", "used.py": ""})
    repo.commit()
    text = "# coding: latin-1\nfrom toy import used\nNAME = 'é'\n"
    (repo.root / "toy/old.py").write_bytes(text.encode("latin-1"))
    assert repo.pants("--changed-since=HEAD", "test").outcome("toy/test_a.py@stack=cpu") == "ran"
