"""What code and settings name. A comment or a sentence names nothing."""

import pytest

from gusset.inference import configuration, declarations
from gusset.inference.mentions import in_python
from gusset.model.mentions import DeclarationRequest


def read(code):
    return in_python(code.encode(), "lab.models")


def test_imports_with_their_lines_and_guards():
    code = """import a, b.c as d
from . import net
from ..io import load, save
from e import *
try:
    import f, a
except (OSError, ImportError):
    import g
import h  # pants: no-infer-dep
pytest.importorskip("i")
"""
    assert {name: rest for name, *rest in read(code).imports} == {
        "a": [1, False],
        "b.c": [1, False],
        "lab.models.net": [2, False],
        "lab.io.load": [3, False],
        "lab.io.save": [3, False],
        "e": [4, False],
        "f": [6, True],
        "g": [8, False],
        "i": [10, True],
    }


@pytest.mark.parametrize(
    "code",
    [
        "# lab.heavy, configs/a.yaml",
        '"""lab.heavy"""',
        'def f():\n    "lab.heavy"',
        'add_argument("--x", help="See lab.heavy, or configs/a.yaml")',
        'import_module(name)\ndef get_dataset(split="train"): pass',
        'raise Error("Run python -m lab.heavy first")',
        'patch("lab.heavy")  # pants: no-infer-dep',
    ],
)
def test_prose_names_nothing(code):
    assert (read(code).modules, read(code).paths, read(code).packages) == ((), (), ())


@pytest.mark.parametrize(
    ("code", "kind", "name"),
    [
        ('patch("lab.io.load")', "modules", "lab.io.load"),
        ('x = "train:main"', "modules", "train"),
        ('import_module("train")', "modules", "train"),
        ('run([sys.executable, "-m", "train"])', "modules", "train"),
        ('os.system(f"python -m train --steps {n}")', "modules", "train"),
        ('pytest_plugins = ["fixtures"]', "modules", "fixtures"),
        ('import_module(f"lab.models.{name}")', "packages", "lab.models"),
        ('import_module("lab.models." + name)', "packages", "lab.models"),
        ('import_module(f".{name}", __name__)', "packages", "."),
        ("iter_modules(backends.__path__)", "imported_packages", "backends"),
        ('ROOT / "eval configs" / name', "paths", "eval configs"),
        ('os.path.join(here, "..", "a", "b")', "paths", "a/b"),
        ('x = f"{root}/data/{split}.txt"', "paths", "data"),
        ('DATA_DIR = "assets"', "paths", "assets"),
        ('resources.files("lab.data")', "paths", "lab/data"),
    ],
)
def test_a_whole_string_names_a_module_or_a_path(code, kind, name):
    assert name in getattr(read(code), kind)


def test_code_that_cannot_be_parsed():
    assert read("def f(:") is None


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "# lab.heavy\nabout: like lab.heavy\n_target_: lab.net.Net\n{% broken"),
        ("a.json", '{"about": "like lab.heavy", "class": "lab.net.Net"}'),
        ("a.toml", '\ufeff# lab.heavy\r\nabout = "like lab.heavy"\r\nc = ["lab.net.Net"]'),
        ("a.cfg", "[a]\n; lab.heavy\nabout = like lab.heavy\nc = lab.net.Net"),
        ("a.gin", "# lab.heavy\nmodel = @lab.net.Net()"),
        ("a.sh", "# python -m lab.heavy\necho 'like lab.heavy'\npython -m lab.net.Net"),
    ],
)
def test_configuration_files(name, text):
    assert configuration.modules_in(name, text.encode()) == {"lab.net.Net"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "pyproject.toml",
            '[project]\ndependencies = ["sibling>=1"]  # other\n# b = "lab.heavy:main"\n'
            'scripts = {a = "lab.cli:main"}\nentry-points.pytest11.lab = "lab.plugin"',
        ),
        (
            "setup.py",
            '# b = lab.heavy:main, other\nsetup(install_requires=["sibling[x]"], entry_points='
            '{"console_scripts": ["a = lab.cli:main"], "pytest11": "lab=lab.plugin"})',
        ),
        (
            "setup.cfg",
            "[options]\ninstall_requires = sibling\n# other\n[options.entry_points]\n"
            "console_scripts =\n  a = lab.cli:main\n  # b = lab.heavy:main\n"
            "pytest11 = l = lab.plugin",
        ),
    ],
)
def test_declarations(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    found = declarations.read_declaration(None, DeclarationRequest((str(tmp_path / name),)))
    assert found.entry_point_modules == ("lab.cli", "lab.plugin")
    assert "sibling" in found.names and "other" not in found.names
