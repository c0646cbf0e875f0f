import pytest

from gusset.inference.import_statements import parse
from gusset.inference.shipped_imports import Code

FOR_TESTS = {"six": "six", "pandas": "pandas"}
FALLBACK = "try:\n import {}\nexcept ImportError:\n import six"


def verdicts(files, extras=()):
    """For each import that is not met, whether it stops packaging."""
    files = {"lab/__init__.py": "", "space/a.py": "", **files}
    modules = {path: parse(path, text.encode(), "3.12.1") for path, text in files.items()}
    installed = {path: extras for path in files if path.startswith("lab/")}
    code = Code({*files, "lab/_speed.abi3.so"}, modules, ["lab"], installed, "jax".__eq__)
    unmet = code.unmet(lambda module: FOR_TESTS.get(module, ""))
    return {each.statement.full_name: each.is_fatal for each in unmet}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import os, jax, space.a\nfrom ._speed import f", {}),
        ("import os, six", {"six": True}),
        ("import six  # pants: no-infer-dep", {}),
        ("import lab.gone, space.gone", {"lab.gone": True, "space.gone": True}),
        ("from . import gone", {"lab.gone": True}),
        ("A = 1\nfrom lab import A, __path__", {}),
        ("def __getattr__(name): pass\nfrom lab import anything", {}),
        ("with warnings.catch_warnings():\n import six", {"six": True}),
        ("with epy.lazy_imports():\n import six", {"six": False}),
        ("class A:\n import six", {"six": True}),
        ("def f():\n import six", {"six": False}),
        ("if has_six():\n import six", {"six": False}),
        ("if typing.TYPE_CHECKING:\n import six", {}),
        ("if sys.version_info >= (3, 9):\n import six\nelse:\n import old", {"six": True}),
        ("if sys.platform == 'win32':\n import colorama", {}),
        ("try:\n import six\nexcept Exception:\n pass", {"six": False}),
        ("try:\n import six\nfinally:\n pass", {"six": True}),
        (FALLBACK.format("gone"), {"gone": False, "six": True}),
        (FALLBACK.format("jax"), {}),
        ("match x:\n case 1:\n  import six", {"six": False}),
        ("import six (", {}),
    ],
)
def test_the_imports_of_a_package_that_is_loaded(text, expected):
    assert verdicts({"lab/__init__.py": text}) == expected


@pytest.mark.parametrize(
    ("files", "extras", "expected"),
    [
        ({"lab/__init__.py": "from .a import f", "lab/a.py": "import pandas"}, ["pandas"], [True]),
        ({"lab/__init__.py": "import lab.six.moves.queue", "lab/six.py": ""}, (), []),
        ({"lab/a.py": "import six, pandas"}, ["pandas"], [True, False]),
        ({"lab/a.py": "import yaml"}, ["pyyaml"], [False]),
        ({"lab/a.py": "import yaml"}, (), [True]),
        ({"lab/__init__.py": "def f(): import lab.a", "lab/a.py": "import six"}, (), [False]),
        ({"lab/testing/a.py": "import six", "lab/a_test.py": "import pandas"}, (), [False, False]),
        ({"tools/a.py": "import six, helper", "tools/helper.py": ""}, (), [False]),
    ],
)
def test_the_imports_of_other_modules(files, extras, expected):
    assert list(verdicts(files, extras).values()) == expected
