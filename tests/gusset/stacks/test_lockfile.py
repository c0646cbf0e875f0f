from dataclasses import replace

import pytest

from gusset.errors import GussetError
from gusset.model.platforms import AMD64
from gusset.model.stacks.lockfile import Lock, render_packages
from gusset.model.stacks.stack import Stack
from gusset.stacks.reading.requirements import normalise
from tests.support.wheels import wheel

STACK = Stack("3rdparty", "toy", "cpu", "3.12", ("app",))
PINS = (
    wheel("app").pin(),
    wheel("lib", "2.0+cpu").pin("-r requirements", "app"),
    wheel("pytest").pin("-r test-runner"),
)
TEXT = render_packages(STACK, PINS).decode()


def read(content, stack=STACK):
    content = content.encode() if isinstance(content, str) else content
    return Lock(stack, {"linux-amd64.txt": content}).packages(AMD64)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_lock_reads_back_however_it_was_saved(encoding, newline):
    assert read(TEXT.replace("\n", newline).encode(encoding)) == PINS


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "latin-1"])
def test_a_lock_that_is_not_utf8_is_named(encoding):
    with pytest.raises(GussetError, match=r"linux-amd64.txt is not UTF-8.*Save it as UTF-8"):
        read(f"{TEXT}# é\n".encode(encoding))


def test_comments_and_other_spellings_change_nothing():
    text = TEXT.replace("app==", "# A remark.\n\nApp == ").replace("#   app", "#   APP")
    assert read(text) == PINS


@pytest.mark.parametrize(
    "change",
    [{"requirements": ("app>1",)}, {"python": "3.11"}, {"accelerator": "tpu"}, {"glibc": "2.28"}],
)
def test_a_changed_stack_makes_the_lock_stale(change):
    with pytest.raises(GussetError, match=r"(?s)is stale.*generate-lockfiles --resolve=toy"):
        read(TEXT, replace(STACK, **change))


def test_a_moved_stack_does_not():
    assert read(TEXT, replace(STACK, directory="elsewhere")) == PINS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("lib==", "<<<<<<< HEAD\nlib=="), "merge conflict marker at line 8"),
        (TEXT.replace("format: 1", "format: 2"), "has format 2.*\nUpgrade Gusset"),
        (TEXT.replace("lib==2.0", "lib==2.1"), "lib 2.1.*names lib-2.0"),
        (TEXT.replace("lib==", "lib>="), "line 8 is not a pinned requirement"),
        (TEXT[: TEXT.index("    # file: pytest")], "pytest, at line 14, needs"),
        (TEXT.replace("#   app", "#   gone"), "gone, which is not pinned"),
        (TEXT + TEXT, "pinned twice"),
        ("", "no format version"),
    ],
)
def test_a_damaged_lock_is_refused(text, message):
    with pytest.raises(GussetError, match=message) as caught:
        read(text)
    assert "--gusset-keep-pins" not in str(caught.value)  # It would be refused.


def test_requirements_have_one_spelling():
    assert normalise("Jax_Lib [B,a] <2, >=1", "here") == "jax-lib[a,b]<2,>=1"


@pytest.mark.parametrize(
    "text", ["jax=1", "--index-url x", "a @ https://me:CANARY@host.test/a.whl"]
)
def test_what_is_not_a_plain_requirement_is_refused(text):
    with pytest.raises(GussetError, match=r"^here: ") as caught:
        normalise(text, "here")
    assert "CANARY" not in str(caught.value)
