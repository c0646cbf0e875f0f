import json
import os
import subprocess
import zipfile
from dataclasses import replace

import pytest

from gusset.errors import GussetError
from gusset.files import sha256_of, walk
from gusset.model.images.pexes import PexRequest
from gusset.pexes.build import build
from gusset.store.install.interpreters import ensure_interpreter
from gusset.store.repairs import repairing
from tests.support.damage import rotten
from tests.support.native import chained_wheels
from tests.support.stores import PYTHON, context_for, environment, seeded_store
from tests.support.wheels import wheel


@pytest.fixture
def make(serve, store, tmp_path):
    def make(*wheels, code="", store=store, directory=tmp_path, omit=(), **fields):
        (directory / "code").mkdir(parents=True, exist_ok=True)
        (directory / "code/main.py").write_text(code)
        pins = environment(*wheels)
        pins = replace(pins, packages=tuple(replace(pin, omitted=omit) for pin in pins.packages))
        path = directory / "dist/toy.pex"
        request = PexRequest("toy:pex", pins, "linux/amd64", "main", PYTHON, str(path), "")
        context = context_for(store, serve(*wheels).url)
        repairing(context, lambda: build(context, replace(request, **fields), directory / "code"))
        return path

    return make


@pytest.fixture
def start(store, tmp_path):
    """As on a machine that has only a bare Python."""
    python = ensure_interpreter(context_for(store), PYTHON)

    def start(*command):
        environ = {"PATH": f"{python.parent}:/usr/bin:/bin", "PEX_ROOT": str(tmp_path / "cache")}
        return subprocess.run(command, env=environ, capture_output=True, text=True, cwd="/")

    return start


def test_native_libraries_find_each_other(make, start, store, tmp_path):
    wheels = chained_wheels(tmp_path)
    code = "import chain_a, os, sys; print(chain_a.value, os.environ['MODE'], *sys.argv[1:])"
    pex = make(*wheels, code=code, args=("--first",), env=(("MODE", "a b"),))
    result = start("python3.12", pex, "second")
    assert (result.stdout, result.stderr) == ("111 a b --first second\n", "")
    for each in wheels:
        assert (pex / ".deps" / each.filename).samefile(store.blob(each.pin().sha256))


def test_one_file_with_what_the_stack_excluded_overrode_and_omitted(make, start):
    files = {"app/__init__.py": "def main(): print(__import__('os').listdir(__path__[0]))"}
    app = wheel("app", files={**files, "app/junk.txt": "x"}, requires=["absent", "lib[x]<1"])
    wheels = (app, wheel("lib", "2.0", requires=["other; extra == 'x'"]))
    pex = make(*wheels, omit=("*/junk.*",), layout="zipapp", entry_point="app:main")
    result = start(pex)
    assert "__init__.py" in result.stdout and "junk" not in result.stdout, result.stderr
    with zipfile.ZipFile(pex) as archive:
        assert archive.getinfo(f".deps/{app.filename}").compress_type == zipfile.ZIP_STORED


@pytest.mark.parametrize("layout", ["packed", "zipapp"])
def test_the_same_inputs_give_the_same_bytes(make, tmp_path, layout):
    def contents(pex):
        paths = walk(pex) if pex.is_dir() else [pex]
        return {str(path.relative_to(pex)): sha256_of(path) for path in paths}

    wheels, options = (wheel("one"), wheel("two")), {"layout": layout, "omit": ("none",)}
    first = contents(make(*wheels, **options))
    mask = os.umask(0o077)
    try:
        store = seeded_store(tmp_path / "another store")
        second = contents(make(*wheels, store=store, directory=tmp_path / "elsewhere", **options))
    finally:
        os.umask(mask)
    assert first == second != contents(make(*wheels, code="edited = 1", **options))
    assert [path.name for path in (tmp_path / "dist").iterdir()] == ["toy.pex"]


def test_a_foreign_platforms_pex_says_so_here(make, start):
    native = wheel("native", tag="cp312-cp312-manylinux_2_28_aarch64")
    pex = make(native, platform="linux/arm64")
    assert list(json.loads((pex / "PEX-INFO").read_text())["distributions"]) == [native.filename]
    result = start("python3.12", pex)
    assert result.returncode and "compatible" in result.stderr and "native" in result.stderr


def test_a_failed_build_leaves_the_last_pex(make):
    pex = make(wheel("one"))
    with pytest.raises(GussetError, match="`entry_point` names mian"):
        make(wheel("one"), entry_point="mian")
    clashing = [wheel(name, files={"cv2/core.so": name}) for name in ("opencv", "headless")]
    with pytest.raises(GussetError, match="different files at the same path"):
        make(*clashing)
    assert (pex / ".deps/one-1.0-py3-none-any.whl").exists()


@pytest.mark.parametrize(
    ("member", "omit"),
    [(b"toy-1.0.dist-info/WHEEL", ()), (b"toy/__init__.py", ("*.txt",))],
    ids=["unreadable", "trimmed"],
)
def test_a_wheel_whose_directory_rotted_is_fetched_again(make, serve, store, start, member, omit):
    toy = wheel("toy")
    rotten(context_for(store, serve(toy).url), toy.pin(), toy.content.rindex(member))
    result = start("python3.12", make(toy, code="import toy; print(toy.VERSION)", omit=omit))
    assert result.stdout == "1.0\n", result.stderr
