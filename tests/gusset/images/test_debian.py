import hashlib
import itertools
import subprocess

import pytest

from gusset.debian import control, indexes, mirror
from gusset.errors import GussetError
from gusset.model.bases import DebianBase, DebianPackage, DebianPins
from gusset.model.locking import Policy
from gusset.model.stacks.lockfile import Lock, render_json
from gusset.stacks import debian_locks as lock
from gusset.store.network.machine import Machine
from tests.support.debian import publish
from tests.support.stores import context_for
from tests.support.tools import require


def generate(store, server, *packages, old=None, keep=False, keyring="none"):
    base = DebianBase("images", "base", "toy", packages, ("linux/amd64",))
    context = context_for(store, debian_mirror_option=server.origin, debian_keyring_option=keyring)
    files = lock.generate(context, base, Lock(base, old or {}, False), Policy(keep_pins=keep)).files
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
    context = context_for(store, debian_mirror_option=server.origin, debian_keyring_option="none")
    before, versions = generate(store, server)
    base = DebianBase("images", "base", "toy", (), ("linux/amd64",), optional=("git", "libc6"))
    assert Lock(base, before).is_fresh("debian-linux-amd64.json")
    files = lock.generate(context, base, Lock(base, before, False), Policy(keep_pins=True)).files
    pins = Lock(base, files).json("debian-linux-amd64.json", DebianPins)
    assert {package.name for package in pins.packages} == set(versions)
    assert [package.name for package in pins.added_by(["git"])] == ["git", "perl"]
    assert pins.added_by(["libc6"]) == ()


def test_an_unknown_package_gets_a_suggestion(serve, store):
    server = serve(plain=True)
    publish(server)
    with pytest.raises(GussetError, match=r"no package 'gitt'\. Did you mean git"):
        generate(store, server, "gitt")


def promising_hashes(release):
    return b"Acquire-By-Hash: yes\n" + release


def test_a_cached_release_file_gets_its_own_index_after_the_mirror_moves_on(serve, store):
    server = serve(plain=True)
    publish(server, "1", sign=promising_hashes)
    release = server.files["/dists/toy/InRelease"]
    listing = server.files["/dists/toy/main/binary-amd64/Packages.xz"]
    by_hash = f"/dists/toy/main/binary-amd64/by-hash/SHA256/{hashlib.sha256(listing).hexdigest()}"
    publish(server, "2", sign=promising_hashes)
    server.files["/dists/toy/InRelease"] = release
    with pytest.raises(GussetError, match=r"(?s)release file lists.*try again.*debian_mirror"):
        generate(store, server)

    server.files[by_hash] = listing
    assert set(generate(store, server)[1].values()) == {"1"}


def test_a_mirror_without_the_promised_hash_directories_is_read_by_name(serve, store):
    server = serve(plain=True)
    publish(server, sign=promising_hashes)
    assert set(generate(store, server)[1].values()) == {"1"}


def test_a_missing_index_is_named_without_the_mirrors_token(serve, store):
    url = f"{serve(plain=True).origin}/dists/toy?token=secret"
    with pytest.raises(GussetError, match=r"^Debian toy on [^?]* has no main/Contents"):
        indexes.download(context_for(store), url, "", "main/Contents-amd64.gz", mirror.SETTING)


@pytest.fixture
def signing(tmp_path):
    gpg = [require("gpg"), "--batch", "--quiet", f"--homedir={tmp_path}", "--passphrase="]

    def run(*arguments, stdin=b""):
        return subprocess.run(
            [*gpg, *arguments], input=stdin, capture_output=True, check=True
        ).stdout

    run("--quick-generate-key", "mirror@example.com", "ed25519")
    keyring = tmp_path / "trusted.gpg"
    keyring.write_bytes(run("--export"))
    return lambda release: run("--clearsign", stdin=release), str(keyring)


def test_the_mirrors_signature_is_checked(serve, store, signing):
    sign, keyring = signing
    server = serve(plain=True)
    publish(server, sign=sign)
    assert "dash" in generate(store, server, keyring=keyring)[1]

    publish(server, sign=lambda text: sign(text).replace(b"main/", b"mein/"))
    with pytest.raises(GussetError, match="not signed by a key"):
        generate(store, server, keyring=keyring)


def test_an_expired_list_is_refused_as_by_apt(serve, store, signing, tmp_path, monkeypatch):
    require("apt-config")
    sign, keyring = signing
    server, settings = serve(plain=True), tmp_path / "apt.conf"
    settings.write_text('Dir::Etc::Parts "/dev/null"; Dir::Etc::Main "/dev/null";\n')
    monkeypatch.setenv("APT_CONFIG", str(settings))

    def valid_until(year):
        date = f"Valid-Until: Sat, 01 Jan {year} 00:00:00 UTC\n".encode()
        publish(server, sign=lambda release: sign(date + release))

    valid_until(2400)
    assert "dash" in generate(store, server, keyring=keyring)[1]
    valid_until(2000)
    with pytest.raises(GussetError, match=r"(?s)expired on Sat, 01 Jan 2000.*debian_mirror"):
        generate(store, server, keyring=keyring)
    assert "dash" in generate(store, server, keyring="none")[1]
    settings.write_text(settings.read_text() + 'Acquire::Check-Valid-Until "no";\n')
    assert "dash" in generate(store, server, keyring=keyring)[1]


def test_a_mirror_with_its_own_key_is_refused_on_any_host(serve, store):
    server = serve(plain=True)
    publish(server)
    with pytest.raises(GussetError, match=r"(?s)not signed by a key.*debian_keyring"):
        generate(store, server, keyring="")


def test_security_updates_win_where_they_are_newer(serve, store):
    server = serve(plain=True)
    publish(server, "2", at="/debian/dists/toy")
    publish(server, "2+u1", at="/debian/dists/toy-updates", only=["mawk"])
    publish(server, "2~old", at="/debian-security/dists/toy-security", only=["dash"])
    context = context_for(
        store, debian_mirror_option=f"{server.origin}/debian", debian_keyring_option="none"
    )

    def versions(security_updates):
        base = DebianBase("images", "base", "toy", (), ("linux/amd64",), (), security_updates)
        files = lock.generate(context, base, Lock(base, {}, False), Policy()).files
        pins = Lock(base, files).json("debian-linux-amd64.json", DebianPins)
        return {package.name: package.version for package in pins.packages}

    assert versions(True) == {"dash": "2", "libc6": "2", "mawk": "2+u1"}
    publish(server, "1:0", at="/debian-security/dists/toy-security", only=["libc6"])
    assert versions(True)["libc6"] == "1:0"
    assert set(versions(False).values()) == {"2"}


@pytest.mark.parametrize("suites", [["toy"], ["toy", "toy-updates"]])
def test_a_mirror_without_updates_names_the_field(serve, store, suites):
    server = serve(plain=True)
    for suite in suites:
        publish(server, at=f"/debian/dists/{suite}")
    context = context_for(
        store, debian_mirror_option=f"{server.origin}/debian", debian_keyring_option="none"
    )
    base = DebianBase("images", "base", "toy", (), ("linux/amd64",), security_updates=None)
    with pytest.raises(GussetError, match="images:base `security_updates=False`"):
        lock.generate(context, base, Lock(base, {}, False), Policy())


@pytest.mark.parametrize(
    ("written", "accepted_by"), [(False, {False, None}), (True, {True, None}), (None, {True, None})]
)
def test_which_values_of_security_updates_accept_a_lock(written, accepted_by):
    bases = {
        value: DebianBase("images", "base", "toy", (), ("linux/amd64",), security_updates=value)
        for value in (False, True, None)
    }
    files = {"pins": render_json(bases[written], ())}
    assert {value for value in bases if Lock(bases[value], files).is_fresh("pins")} == accepted_by


def test_a_dropped_file_names_both_fixes_and_comes_from_an_archive(serve, store):
    current, archive = serve(plain=True), serve(plain=True)
    pin = DebianPackage("a", "1", "pool/updates/a.deb", hashlib.sha256(b"deb").hexdigest())
    archive.files = {f"/{pin.path}": b"deb"}
    options = {"debian_mirror_option": f"{current.origin}/debian"}
    with pytest.raises(GussetError, match=r"(?s)a\.deb.*generate-lockfiles.*debian_archives"):
        mirror.download(context_for(store, **options), pin)
    context = context_for(store, **options, debian_archives_option=(archive.origin,))
    assert mirror.download(context, pin).read_bytes() == b"deb"


def test_versions_are_ordered_as_dpkg_orders_them():
    versions = [
        "1",
        "1.0",
        "1.0-1",
        "1.0~rc1",
        "1.0~",
        "1.0+b1",
        "1.0a",
        "1:0.1",
        "1.00",
        "1.10",
        "1.9-1~bpo",
        "1.9-1",
        "2-3-4",
    ]
    for first, second in itertools.product(versions, repeat=2):
        command = [require("dpkg"), "--compare-versions", first, "lt", second]
        assert (control.compare_versions(first, second) < 0) == (subprocess.call(command) == 0)


def test_only_debians_own_sources_are_taken_for_its_mirror(tmp_path):
    assert mirror.mirror_url(Machine(), tmp_path) == mirror.default_url()
    (tmp_path / "sources.list").write_text(
        "# deb http://old.test/debian bookworm main\n"
        "deb http://ubuntu.test/ubuntu noble main\n"
        "deb http://ubuntu.test/ubuntu noble-updates main\n"
        "deb https://yarn.test/debian/ stable main\n"
        "deb [arch=amd64] http://vendor.test/apt bookworm main\n"
    )
    assert mirror.mirror_url(Machine(), tmp_path) == mirror.default_url()
    assert mirror.security_url(Machine(), tmp_path) == f"{mirror.default_url()}-security"
    (tmp_path / "sources.list.d").mkdir()
    (tmp_path / "sources.list.d/debian.sources").write_text(
        "Types: deb\n# A remark\nURIs: http://mirror.test/apt\n"
        "Suites: bookworm bookworm-updates\nComponents: main\n\n"
        "Types: deb\nURIs: http://fixes.test\nSuites: bookworm-security\nComponents: main\n"
    )
    assert mirror.mirror_url(Machine(), tmp_path) == "http://mirror.test/apt"
    assert mirror.security_url(Machine(), tmp_path) == "http://fixes.test"


def test_apt_sources_are_read_as_apt_reads_them(tmp_path):
    (directory := tmp_path / "sources.list.d").mkdir()
    (directory / "0-gone.list").symlink_to("nowhere")
    (tmp_path / "mirrors").write_text("# Ours\nhttp://listed.test/debian\tpriority:1\n")
    rest = "suites: bookworm\ncomponents: main\n"
    (directory / "debian.sources").write_text(
        f"Types: deb\nURIs: http://off.test/debian\nEnabled: False\n{rest}\n"
        f"types: deb\nUris: mirror+file://{tmp_path}/mirrors\n{rest}"
    )
    assert mirror.mirror_url(Machine(), tmp_path) == "http://listed.test/debian"
    (tmp_path / "sources.list").write_text('deb "http://q.test/debian" bookworm main', "utf-8-sig")
    assert mirror.mirror_url(Machine(), tmp_path) == "http://q.test/debian"
