import pytest

from gusset.inference.shipped_imports import Code, Import

FOR_TESTS = {"six": "six", "pandas": "pandas"}


def top(module):
    return Import(module, 1, is_guarded=False, is_at_top_level=True)


def lazy(module):
    return Import(module, 1, is_guarded=False, is_at_top_level=False)


def verdicts(imports, extras=()):
    paths = {"lab/__init__.py", "lab/_speed.abi3.so", "space/a.py", *imports}
    installed = {path: extras for path in paths if path.startswith("lab/")}
    code = Code(paths, imports, ["lab"], installed)
    unmet = code.unmet(lambda module: module == "jax", lambda module: FOR_TESTS.get(module, ""))
    return {each.statement.module: each.is_fatal for each in unmet}


@pytest.mark.parametrize(
    ("imports", "extras", "expected"),
    [
        ({"lab/__init__.py": [top("jax"), top("lab._speed.f"), top("space.a")]}, (), {}),
        (
            {"lab/__init__.py": [top("lab.gone.f"), top("space.b")]},
            (),
            {"lab.gone.f": True, "space.b": True},
        ),
        ({"lab/__init__.py": [top("lab.six.moves.queue")], "lab/six.py": []}, (), {}),
        (
            {"lab/__init__.py": [top("lab.a.f")], "lab/a.py": [top("pandas")]},
            ["pandas"],
            {"pandas": True},
        ),
        ({"lab/__init__.py": [lazy("six")]}, (), {"six": False}),
        ({"lab/__init__.py": [Import("six", 1, True, True)]}, (), {"six": False}),
        # Modules that nothing loads.
        ({"lab/a.py": [top("six"), top("pandas")]}, ["pandas"], {"six": True, "pandas": False}),
        ({"lab/a.py": [top("yaml")]}, ["pyyaml"], {"yaml": False}),
        ({"lab/a.py": [top("yaml")]}, (), {"yaml": True}),
        ({"lab/__init__.py": [lazy("lab.a")], "lab/a.py": [top("yaml")]}, (), {"yaml": False}),
        (
            {"lab/testing/a.py": [top("six")], "lab/a_test.py": [top("pandas")]},
            (),
            {"six": False, "pandas": False},
        ),
        ({"tools/a.py": [top("six"), top("helper")], "tools/helper.py": []}, (), {"six": False}),
    ],
)
def test_which_imports_stop_packaging(imports, extras, expected):
    assert verdicts(imports, extras) == expected
