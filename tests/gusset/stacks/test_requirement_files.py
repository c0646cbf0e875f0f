import pytest

from gusset.errors import GussetError
from gusset.stacks.requirement_files import parse_pyproject, parse_text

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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_pips_format_however_it_was_saved(encoding, newline):
    parsed = parse_text("a/b/r.txt", TEXT.replace("\n", newline).encode(encoding), {"t5x"})
    assert parsed.requirements == ["jax[cuda13]>=0.8", "ml-dtypes==0.5", "t5x"]
    assert parsed.includes == [("a/base.in", False), ("a/b/limits.txt", True)]


@pytest.mark.parametrize(
    "line", ["--extra-index-url https://me:CANARY@host.test", "-e .", "<<<<<<< a"]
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
