import pytest

from gusset.errors import GussetError
from gusset.model.images import tags
from gusset.model.references import DEFAULT_REGISTRY, Reference, local_name

DIGEST = "sha256:" + "ab" * 32
CHECKOUT = tags.Checkout("2026-01-31", "c" * 40, False)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("ubuntu", (DEFAULT_REGISTRY, "library/ubuntu", "", "")),
        ("nvidia/cuda:13.0.0-runtime", (DEFAULT_REGISTRY, "nvidia/cuda", "13.0.0-runtime", "")),
        ("localhost/a__b/c--d", ("localhost", "a__b/c--d", "", "")),
        (f"[::1]:5000/a:B@{DIGEST}", ("[::1]:5000", "a", "B", DIGEST)),
    ],
)
def test_names_are_read_as_docker_reads_them(text, parts):
    reference = Reference.parse(text, "here")
    assert reference == Reference(*parts) == Reference.parse(str(reference), "here")


@pytest.mark.parametrize(
    "text",
    ["", "Team/jax", "a.test/jax:", "jax:-x", "https://a.test/jax", "a.test//jax", "jax@sha256:1"],
)
def test_a_malformed_name_is_refused(text):
    with pytest.raises(GussetError, match=r"^images:cuda: "):
        Reference.parse(text, "images:cuda")


@pytest.mark.parametrize("text", ["-a.test/jax", "a.test:70000/jax", f"a.test/{'x' * 249}"])
def test_a_name_that_no_runtime_could_pull_is_refused(text):
    with pytest.raises(GussetError, match=r"is not a host|up to 255"):
        Reference.parse(text, "here")


@pytest.mark.parametrize("suffix", ["", f"@{DIGEST}"])
def test_a_password_in_a_name_is_not_repeated(suffix):
    with pytest.raises(GussetError, match="docker login") as caught:
        Reference.parse(f"me:canary@a.test/jax{suffix}", "here")
    assert "canary" not in str(caught.value)


def test_any_target_name_gives_a_valid_repository():
    assert [local_name(name) for name in ("jax_cuda", "JAX+te", "é")] == [
        "jax_cuda",
        "jax-te",
        "image",
    ]


def test_tags_hold_the_date_the_commit_and_the_digest():
    templates = ["{name}-{date}", "{commit}", "sha-{digest}", "latest", "latest"]
    assert tags.expand(templates, "here", "jax", DIGEST, CHECKOUT) == (
        *("jax-2026-01-31", "c" * 12, "sha-abababababab", "latest"),
    )
    edited = tags.Checkout("2026-01-31", "c" * 40, True)
    assert tags.expand(["{commit}"], "here", "jax", DIGEST, edited) == ("c" * 12 + "-dirty",)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{dat}", "Did you mean 'date'"),
        ("feature/x", "not a valid tag"),
        ("{date", "not a valid tag"),
        ("x" * 120 + "{date}", "up to 128"),
        ("{commit}", "git finds no commit"),
    ],
)
def test_a_bad_tag_is_refused(template, message):
    with pytest.raises(GussetError, match=message):
        tags.expand([template], "here", "jax", DIGEST, tags.Checkout("2026-01-31", "", False))
