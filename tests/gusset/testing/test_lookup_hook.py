"""What the hook notes in a real Python process."""

import shutil
import subprocess
import sys

import pytest

from gusset.testing import lookups

HEADER = (
    "import ctypes, glob, importlib, os, pathlib, pickle, shutil, subprocess, sys, contextlib\n"
)


@pytest.fixture
def notes_of(tmp_path):
    (repository := tmp_path / "repository").mkdir()
    (repository / "here").mkdir()
    lookups.write_for_pythonpath(tmp_path / "hook")
    (notes := tmp_path / "notes").touch()

    def run(code):
        body = f"with contextlib.suppress(OSError, ImportError): {code}"
        (repository / "main.py").write_text(HEADER + body)
        variables = lookups.variables(notes, repository, [str(repository)])
        variables["PYTHONPATH"] = str(tmp_path / "hook")
        variables["PATH"] = str(shutil.which("sh")).removesuffix("/sh")
        # Without site's own directories, which have the hook of the Gusset that runs this test.
        start = "import sitecustomize, runpy; runpy.run_path('main.py')"
        subprocess.run([sys.executable, "-PSc", start], cwd=repository, env=variables, check=True)
        return lookups.read(notes)

    return run


@pytest.mark.parametrize(
    ("code", "kind", "value"),
    [
        ("open('a b.txt')", "paths", "a b.txt"),
        ("open(b'here/../a')", "paths", "a"),
        ("os.chdir('here'); pathlib.Path('../a').exists()", "paths", "a"),
        ("os.path.isdir(os.path.abspath('a'))", "paths", "a"),
        ("os.path.lexists('a')", "paths", "a"),
        ("os.access('a', os.R_OK)", "paths", "a"),
        ("ctypes.CDLL('./a.so')", "paths", "a.so"),
        ("open('out/new', 'w')", "directories", "out"),
        ("os.listdir()", "globs", "*"),
        ("list(pathlib.Path('a[1]').iterdir())", "globs", "a[[]1]/*"),
        ("list(os.walk('a'))", "globs", "a/**"),
        ("shutil.copytree('a', '../copy')", "globs", "a/**"),
        ("glob.glob('*.json', root_dir='a')", "globs", "a/*.json"),
        ("list(pathlib.Path('a').rglob('*.py'))", "globs", "a/**/*.py"),
        ("subprocess.run(['cat', 'x'], cwd='here')", "paths", "here/x"),
        ("os.system('cat a/*.txt >/dev/null')", "globs", "a/*.txt/**"),
        ("subprocess.run(['absent-program'])", "programs", "absent-program"),
        ("shutil.which('absent-program')", "programs", "absent-program"),
        ("importlib.import_module('absent')", "modules", "absent"),
        ("sys.path.insert(0, 'tools'); import json", "imports", "tools/json"),
        ("sys.audit('gusset.error', 'No a/b.h5.')", "paths", "a/b.h5"),
        ("import pkgutil; list(pkgutil.iter_modules(['a']))", "paths", "a"),
        ("sys.path.insert(0, 'a/b.zip'); import absent", "paths", "a/b.zip"),
        ("sys.audit('sqlite3.connect', 'file:a.db?mode=ro')", "paths", "a.db"),
        ("subprocess.run(['sh', '-ec', 'ls a'])", "globs", "a/**"),
        ("glob.glob1('a', '*.txt')", "globs", "a/*"),
    ],
)
def test_a_lookup_is_noted(notes_of, code, kind, value):
    assert value in getattr(notes_of(code), kind)


def test_the_steps_of_globs_imports_and_removals_are_not(notes_of, tmp_path):
    (tmp_path / "other/src").mkdir(parents=True)
    found = notes_of(
        "list(pathlib.Path().glob('.project-root')); list(pathlib.Path().rglob('*.yaml')); "
        "sys.path.insert(0, os.getcwd()); "
        "import json, platform; platform.architecture(); shutil.rmtree('../other'); "
        "subprocess.run(['env', '-C', '/', 'true', '.']); os.symlink('.', '../link')"
    )
    assert (found.globs, found.programs) == (("**/*.yaml", ".project-root"), ())
    assert "src" not in found.paths and "json" not in found.imports


@pytest.mark.parametrize("module", ["coverage.files", "jaxlib.plugin_support"])
def test_searches_that_do_not_count(notes_of, module):
    walk = "exec('list(os.walk(\"{}\"))', dict(os=os, __name__='{}'))".format
    assert notes_of(f"{walk('a', module)}; {walk('b', 'lab')}").globs == ("b/**",)


def test_stat_still_acts_as_a_built_in(notes_of):
    code = "assert pickle.loads(pickle.dumps(os.stat)) is os.stat and os.stat in os.supports_fd"
    assert "a" in notes_of(f"{code}; type('A', (), dict(stat=os.stat))().stat('a')").paths
