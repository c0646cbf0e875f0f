import hashlib
import lzma
import subprocess

import pytest

from gusset.errors import GussetError
from gusset.images.debian import lock, mirror
from gusset.images.debian.spec import DebianBase, DebianPins
from gusset.stacks.lockfile import Lock
from gusset.stacks.policy import Policy
from gusset.store.machine import Machine
from tests.support.stores import fetcher_for
from tests.support.tools import require

PACKAGES = {
    "libc6": "",
    "dash": "Essential: yes\nPre-Depends: libc6 (>= 2.34), awk\n",
    "gawk": "Provides: awk\n",
    "mawk": "Provides: awk\n",
    "git": "Depends: gone | perl:any, libc6\n",
    "perl": "Description: a language\n over two lines\n",
    "unused": "",
}


def publish(server, version="1", sign=lambda release: release):
    listing = lzma.compress(
        "\n".join(
            f"Package: {name}\nVersion: {version}\nFilename: pool/{name}.deb\nSHA256: 00\n{rest}"
            for name, rest in PACKAGES.items()
        ).encode()
    )
    name = "main/binary-amd64/Packages.xz"
    release = f"SHA256:\n {hashlib.sha256(listing).hexdigest()} {len(listing)} {name}\n"
    server.files = {f"/dists/toy/{name}": listing, "/dists/toy/InRelease": sign(release.encode())}


def generate(store, server, *packages, old=None, keep=False, keyring="none"):
    base = DebianBase("images", "base", "toy", packages, ("linux/amd64",))
    fetcher = fetcher_for(store, debian_mirror_option=server.origin, debian_keyring_option=keyring)
    files = lock.generate(fetcher, base, Lock(base, old or {}, False), Policy(keep_pins=keep)).files
    pins = Lock(base, files).json("debian-linux-amd64.json", DebianPins)
    return files, {package.name: package.version for package in pins.packages}


def test_essential_packages_and_dependencies_are_pinned_without_the_mirror(serve, store):
    server = serve(plain=True)
    publish(server)
    files, versions = generate(store, server, "git")
    assert set(versions) == {"dash", "git", "libc6", "mawk", "perl"}
    assert b"127.0.0.1" not in files["debian-linux-amd64.json"]

    publish(server, "2")
    assert generate(store, server, "git", old=files, keep=True)[0] == files
    assert set(generate(store, server, "git", old=files)[1].values()) == {"2"}


def test_what_images_add_is_pinned_apart_from_the_base(serve, store):
    server = serve(plain=True)
    publish(server)
    fetcher = fetcher_for(store, debian_mirror_option=server.origin, debian_keyring_option="none")
    before, versions = generate(store, server)
    base = DebianBase("images", "base", "toy", (), ("linux/amd64",), optional=("git", "libc6"))
    assert Lock(base, before).is_fresh("debian-linux-amd64.json")
    files = lock.generate(fetcher, base, Lock(base, before, False), Policy(keep_pins=True)).files
    pins = Lock(base, files).json("debian-linux-amd64.json", DebianPins)
    assert {package.name for package in pins.packages} == set(versions)
    assert [package.name for package in pins.added_by(["git"])] == ["git", "perl"]
    assert pins.added_by(["libc6"]) == ()


def test_an_unknown_package_gets_a_suggestion(serve, store):
    server = serve(plain=True)
    publish(server)
    with pytest.raises(GussetError, match=r"no package 'gitt'\. Did you mean git"):
        generate(store, server, "gitt")


def test_the_mirrors_signature_is_checked(serve, store, tmp_path):
    require("gpgv")
    gpg = [require("gpg"), "--batch", "--quiet", f"--homedir={tmp_path}", "--passphrase="]

    def run(*arguments, stdin=b""):
        return subprocess.run(
            [*gpg, *arguments], input=stdin, capture_output=True, check=True
        ).stdout

    run("--quick-generate-key", "mirror@example.com", "ed25519")
    keyring = tmp_path / "trusted.gpg"
    keyring.write_bytes(run("--export"))
    server = serve(plain=True)
    publish(server, sign=lambda release: run("--clearsign", stdin=release))
    assert "dash" in generate(store, server, keyring=str(keyring))[1]

    publish(server, sign=lambda text: run("--clearsign", stdin=text).replace(b"main/", b"mein/"))
    with pytest.raises(GussetError, match="not signed by a key"):
        generate(store, server, keyring=str(keyring))


def test_the_mirror_comes_from_either_format_of_apt_sources(tmp_path):
    (tmp_path / "sources.list.d").mkdir()
    with pytest.raises(GussetError, match="PANTS_GUSSET_DEBIAN_MIRROR"):
        mirror.mirror_url(Machine(), "bookworm", tmp_path)
    (tmp_path / "sources.list").write_text(
        "# deb http://old.test/debian bookworm main\n"
        "deb [arch=amd64] http://vendor.test/apt bookworm main\n"
    )
    assert mirror.mirror_url(Machine(), "bookworm", tmp_path) == "http://vendor.test/apt"
    (tmp_path / "sources.list.d/debian.sources").write_text(
        "Types: deb\n# A remark\nURIs: http://mirror.test/debian\n"
        "Suites: bookworm\nComponents: main\n"
    )
    for suite in ("bookworm", "trixie"):
        assert mirror.mirror_url(Machine(), suite, tmp_path) == "http://mirror.test/debian"


def test_apt_sources_are_read_as_apt_reads_them(tmp_path):
    (directory := tmp_path / "sources.list.d").mkdir()
    (directory / "0-gone.list").symlink_to("nowhere")
    (tmp_path / "mirrors").write_text("# Ours\nhttp://listed.test/debian\tpriority:1\n")
    rest = "suites: bookworm\ncomponents: main\n"
    (directory / "debian.sources").write_text(
        f"Types: deb\nURIs: http://off.test/debian\nEnabled: False\n{rest}\n"
        f"types: deb\nUris: mirror+file://{tmp_path}/mirrors\n{rest}"
    )
    assert mirror.mirror_url(Machine(), "bookworm", tmp_path) == "http://listed.test/debian"
    (tmp_path / "sources.list").write_text('deb "http://q.test/debian" bookworm main', "utf-8-sig")
    assert mirror.mirror_url(Machine(), "bookworm", tmp_path) == "http://q.test/debian"
