import pytest

from gusset.errors import GussetError
from gusset.model.platforms import ARM64
from gusset.stacks.reading import pyprojects
from gusset.stacks.reading.foreign_locks import read_pins
from gusset.stacks.reading.requirement_files import included_files, parse_text

TEXT = """\
# A remark
-r ../base.in
-c  limits.txt
Jax[CUDA13] >= 0.8  # why
ml_dtypes==0.5 \\
    --hash=sha256:00 \\
    --hash=sha256:11
t5x @ git+https://host.test/t5x#egg=t5x
"""


def parse_pyproject(path, document, selected, supplied):
    return pyprojects.requirements_of(pyprojects.read(path, document), selected, supplied)


def pinned_versions(*arguments):
    return read_pins("requirements.txt", *arguments).versions


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_pips_format_however_it_was_saved(encoding, newline):
    parsed = parse_text("a/b/r.txt", TEXT.replace("\n", newline).encode(encoding), {"t5x"})
    assert parsed.requirements == ["jax[cuda13]>=0.8", "ml-dtypes==0.5", "t5x"]
    assert parsed.includes == [("a/base.in", False), ("a/b/limits.txt", True)]


@pytest.mark.parametrize(
    "line",
    [
        "--extra-index-url https://me:CANARY@host.test",
        "-e .",
        "-r https://me:CANARY@host.test/r.txt",
        "<<<<<<< a",
    ],
)
def test_a_line_that_cannot_be_taken_is_named(line):
    with pytest.raises(GussetError, match=r"^r\.txt:2: ") as caught:
        parse_text("r.txt", f"jax\n{line}\n".encode(), ())
    assert "CANARY" not in str(caught.value)


def test_pyproject_with_extras_and_groups():
    extras = {"gpu": ["jax[cuda13]"], "all": ["Me[gpu]"], "unused": ["x"]}
    document = {
        "project": {"name": "me", "dependencies": ["flax"], "optional-dependencies": extras},
        "dependency-groups": {"dev": ["ruff", {"include-group": "dev"}]},
    }
    found = parse_pyproject("pyproject.toml", document, ["all", "dev"], ())
    assert sorted(found) == ["flax", "jax[cuda13]", "ruff"]
    with pytest.raises(GussetError, match="Did you mean 'gpu'"):
        parse_pyproject("pyproject.toml", document, ["gpus"], ())


def test_an_extra_keeps_its_marker_and_does_not_hide_a_group_of_its_name():
    extras = {"mac": ["metal", "old; python_version < '3.10'"], "dev": ["a"]}
    project = {"name": "me", "dependencies": ["me[mac]; os_name == 'mac'"]}
    document = {
        "project": {**project, "optional-dependencies": extras},
        "dependency-groups": {"dev": ["b"]},
    }
    assert parse_pyproject("pyproject.toml", document, ["dev"], ()) == [
        'metal; os_name == "mac"',
        'old; python_version < "3.10" and os_name == "mac"',
        "a",
        "b",
    ]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"project": {"dependencies": "jax"}}, "`dependencies` is not a list"),
        ({"project": {"dependencies": {"jax": "*"}}}, "`dependencies` is not a list"),
        ({"project": {"optional-dependencies": {"gpu": "jax"}}}, "`gpu` is not a list"),
        ({"project": [{"name": "me"}]}, "`project` is not a table"),
        ({"project": {"dependencies": [{"name": "jax"}]}}, "is not a requirement"),
        ({"project": {"name": "me"}, "tool": {"poetry": {"dependencies": {}}}}, "does not list"),
    ],
)
def test_a_pyproject_of_another_shape_is_refused(document, message):
    with pytest.raises(GussetError, match=message):
        parse_pyproject("pyproject.toml", document, [], ())


def test_only_the_pins_that_apply_are_taken():
    text = b"""
        numpy==1.26.4 ; python_full_version < '3.11' --hash=sha256:00
        numpy==2.3.0 ; python_full_version >= '3.11'
        triton==3.0 ; platform_machine == 'x86_64'
        jax==0.8.*
        odd==1 ; nonsense
        Flax[all]===0.12.0
    """
    assert pinned_versions(text, "3.10") == {"numpy": "1.26.4", "triton": "3.0", "flax": "0.12.0"}
    assert pinned_versions(text, "3.12.1", ARM64) == {"numpy": "2.3.0", "flax": "0.12.0"}


def test_includes_are_found_among_lines_that_cannot_be_taken():
    assert included_files("a/r.txt", b"-e .\n-r ../x.lst\n-c y\n") == [
        ("x.lst", False),
        ("a/y", True),
    ]


@pytest.mark.parametrize(
    ("declared", "requirements"),
    [
        ("^2.1", ["a<3,>=2.1"]),
        ("^0.4.26", ["a<0.5,>=0.4.26"]),
        ("^0.0.3", ["a<0.0.4,>=0.0.3"]),
        ("^0.0", ["a<0.1,>=0.0"]),
        ("~1.2.3", ["a<1.3,>=1.2.3"]),
        ("~1", ["a<2,>=1"]),
        ("~=1.2", ["a~=1.2"]),
        ("1.2.*", ["a==1.2.*"]),
        ("2.1.0+cpu", ["a==2.1.0+cpu"]),
        (">= 1.2 < 1.5, != 1.3", ["a!=1.3,<1.5,>=1.2"]),
        ("*", ["a"]),
        ({"version": "1", "optional": True}, []),
        ({"extras": ["x"], "platform": "linux"}, ['a[x]; sys_platform == "linux"']),
        (
            [{"version": "1", "python": "<3.10"}, {"version": "2", "python": ">=3.10.2"}],
            ['a==1; python_version < "3.10"', 'a==2; python_full_version >= "3.10.2"'],
        ),
    ],
)
def test_poetrys_dependencies(declared, requirements):
    document = {"tool": {"poetry": {"dependencies": {"python": "^3.9", "A": declared}}}}
    assert parse_pyproject("pyproject.toml", document, [], ()) == requirements


def test_a_sibling_project_is_replaced_by_the_extras_that_are_asked_of_it():
    def project(name, *dependencies, **extras):
        table = {"name": name, "dependencies": list(dependencies), "optional-dependencies": extras}
        return pyprojects.read(f"{name}/pyproject.toml", {"project": table})

    app, core = project("app", "Core[fast]>=1", "rich"), project("core", fast=["numba"], slow=["x"])
    assert pyprojects.requirements_of(app, [], (), [core]) == ["numba", "rich"]
    assert pyprojects.requirements_of(app, [], ()) == ["core[fast]>=1", "rich"]
