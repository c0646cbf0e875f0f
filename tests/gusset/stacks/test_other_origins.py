"""Packages only for tests, wheels by address, and flat pages of links."""

from urllib.parse import quote

import pytest

from gusset.errors import GussetError
from gusset.model.stacks.slices import Slicer
from gusset.stacks.reading.requirements import declared_requirement
from gusset.store.install.environments import ensure_environment
from tests.support.locking import lock, pins, stack
from tests.support.stores import context_for, environment, seeded_store
from tests.support.wheels import wheel

FLASH = wheel("flash_attn", "2.0+cu12", requires=["einops"])


def test_what_only_the_tests_need_does_not_ship(serve, store):
    index = serve(
        wheel("torch", requires=["shared", "plots; extra == 'viz'"]),
        wheel("hypothesis", requires=["shared", "sortedcontainers"]),
        wheel("plots", requires=["fonts"]),
        *map(wheel, ("shared", "sortedcontainers", "fonts", "numpy")),
    )
    spec = stack("torch", test_runner=("hypothesis", "numpy", "torch[viz]"))
    locked = pins(spec, lock(context_for(store, index.url), spec))
    assert len(locked) == 7
    assert {pin.name for pin in Slicer(locked.values()).shipped()} == {"torch", "shared"}


def test_a_wheel_by_address_is_pinned_by_hash(serve, store, tmp_path):
    index, releases = serve(wheel("einops")), serve(plain=True, login="me:CANARY")
    releases.files[f"/v2/{FLASH.filename}"] = FLASH.content
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password CANARY")
    variables = {"NETRC": str(tmp_path / "netrc")}
    text = f"Flash_Attn@{releases.origin}/v2/{quote(FLASH.filename)} ; os_name == 'posix'"
    spec = stack(declared_requirement(text, "here"))
    generated = lock(context_for(store, index.url, variables), spec)
    locked = pins(spec, generated)
    assert (locked["flash-attn"].sha256, locked["einops"].via) == (
        FLASH.pin().sha256,
        ("flash-attn",),
    )
    assert not any(b"127.0.0.1" in text or b"CANARY" in text for text in generated.files.values())

    def download(name):
        elsewhere = context_for(seeded_store(tmp_path / name), index.url, variables)
        return elsewhere.package(locked["flash-attn"]).read_bytes()

    assert download("second") == FLASH.content
    releases.files[f"/v2/{FLASH.filename}"] = wheel("flash_attn", "2.0+cu12").content
    with pytest.raises(GussetError, match="Hash mismatch"):
        download("third")
    releases.files.clear()
    with pytest.raises(GussetError, match="Check the address of flash-attn"):
        lock(context_for(store, index.url, variables), spec)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("https://me:CANARY@host.test/a-1-py3-none-any.whl", "holds a credential"),
        ("https://host.test/a-1-py3-none-any.whl?X-Amz-Signature=CANARY", "holds a credential"),
        ("https://host.test/b-1-py3-none-any.whl", "is not the name of a wheel of a"),
        ("https://host.test/a-1.tar.gz", "Only a wheel may be"),
    ],
)
def test_an_address_that_cannot_be_pinned_is_refused(url, message):
    with pytest.raises(GussetError, match=message) as caught:
        declared_requirement(f"a @ {url}", "here")
    assert "CANARY" not in str(caught.value)


@pytest.mark.parametrize("page", ["/whl/torch-2.html", "/whl/"])
def test_a_flat_page_serves_as_a_packages_index(serve, store, tmp_path, page):
    index, site = serve(wheel("einops"), wheel("flash_attn", "9.0")), serve(plain=True)
    listed = [FLASH, wheel("flash_attn", "1.0"), wheel("einops", "5.0")]
    site.files |= {f"/whl/files/{each.filename}": each.content for each in listed}
    links = (f'<a href="files/{quote(each.filename)}">{each.filename}</a><br>' for each in listed)
    site.files[page] = "".join(links).encode()
    site.headers["Content-Type"] = "text/html"
    named = (("pyg", site.origin + page),)
    spec = stack("flash-attn", package_indexes=(("flash-attn", "pyg"),))
    locked = pins(spec, lock(context_for(store, index.url, indexes_option=named), spec))
    assert (locked["flash-attn"].version, locked["einops"].version) == ("2.0+cu12", "1.0")
    elsewhere = context_for(seeded_store(tmp_path / "other"), index.url, indexes_option=named)
    assert elsewhere.package(locked["flash-attn"]).read_bytes() == FLASH.content


@pytest.mark.parametrize(
    ("path", "clashes"),
    [("LICENSE", False), ("docs/index.rst", False), ("stray.py", True), ("shared/data.txt", True)],
)
def test_only_files_that_something_may_read_clash(serve, store, path, clashes):
    wheels = [wheel(name, files={path: f"NAME = {name!r}"}) for name in "ab"]
    context = context_for(store, serve(*wheels).url)
    if clashes:
        with pytest.raises(GussetError, match="install different files"):
            ensure_environment(context, environment(*wheels))
    else:
        assert list(ensure_environment(context, environment(*wheels)).glob(f"lib/*/*/{path}"))
