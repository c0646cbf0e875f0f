"""Runs a released commit, and writes what it offers and stores to `releases/COMMIT/`.

Start that directory with a copy of the last release's `declared.txt`, and add what is new.
"""

import hashlib
import json
import lzma
import os
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.gusset.promises import archives, manuals, scenario, surface, toys
from tests.support.hubs import Hub
from tests.support.repo import BASE, Repo
from tests.support.stores import own_wheels, runner_wheels

_EXAMPLES = re.compile(r"3rdparty|clusters|images|src/python/\w*models|tests/(stacks|workloads)")
_DEBIAN = {
    "libc6": "",
    "dash": "Essential: yes\n",
    "curl": "",
    "git": "Depends: perl\n",
    "perl": "",
    "g++": "",
    "make": "",
}
# A bump leaves this file only if it is cut off, so the release's own class writes it.
_SAVE_TRIALS = """
from pathlib import Path
from gusset.model.tests.results import Outcome
from gusset.upgrades.trials import Journal, Result
failed = Result(Outcome.FAILED, "a log", ("test_it",), 2, True, ("app",))
Journal(Path("trials.json"), "toy").add({"old": Result(Outcome.PASSED), "new": failed})
"""


def record(commit, scratch):
    release, checkout = scenario.RELEASES / commit, scratch / "checkout"
    if not (release / "declared.txt").exists():
        sys.exit(f"{release} has no declared.txt.\n{__doc__}")
    subprocess.run(["git", "clone", "-q", "--no-checkout", ".", checkout], check=True)
    os.chdir(checkout)  # Repo copies Gusset from here.
    subprocess.run(["git", "checkout", "-q", commit], check=True)
    manual = "\n".join(map(Path.read_text, [Path("README.md"), *Path("docs").glob("*.md")]))
    _write_lines(release / "addresses.txt", _addresses(manuals.code_in(manual)))
    subprocess.run(
        [sys.executable, "-c", _SAVE_TRIALS], env={"PYTHONPATH": "src/python"}, check=True
    )
    shutil.copy("trials.json", release)

    repo = Repo(scratch)
    repo.environ.pop("XDG_CACHE_HOME", None)  # Pants must have nothing cached.
    with ExitStack() as stack:
        stack.callback(repo.stop)
        (release / "layers.json").write_text(_record_of_layers(repo))
        wheels = (*runner_wheels(), *own_wheels("setuptools"))
        mirror = stack.enter_context(scenario.toy_world(repo, release, *wheels))
        _write_lines(release / "surface.txt", surface.shown(surface.facts(repo, "gusset"), manual))
        mirror.files.update({**_debian_files(), **_registry_files()})
        mirror.headers["Content-Type"] = "application/vnd.oci.image.manifest.v1+json"
        _lock(repo)
        _lock_downloads(repo, mirror)
        _empty_store(repo)
        scenario.store_downloads(repo)
        _write_lines(release / "store.txt", scenario.fill_store(repo))
        archives.write(release / "written.txt", _run_tests(repo, release))


def _addresses(shown):
    """Of the example monorepo. Those of Gusset's own modules and tests are free to change."""
    listed = subprocess.check_output(["./pants", "--no-pantsd", "list", "::"], text=True).split()
    return [each for each in listed if _EXAMPLES.match(each) and manuals.shows(shown, each)]


def _record_of_layers(repo):
    """From an image on a real base, since the toy mirror has no packages."""
    repo.declare({}, targets=f"{BASE}; accelerator_image(name='image', stack=':cpu', base=':base')")
    repo.copy_base_lock()
    repo.pants("package", "toy:image")
    layers = json.loads((repo.root / "dist/toy/image.json").read_text())["layers"]
    (digest,) = (layer["digest"] for layer in layers if layer["contents"] == "record and SBOM")
    with tarfile.open(repo.root / "dist/toy/image.oci/blobs" / digest.replace(":", "/")) as layer:
        found = json.load(layer.extractfile("usr/share/gusset/layers.json"))
    # A survey lists all of Debian's files, and only the code that wrote it ever looks inside.
    return json.dumps({**found, "surveys": [[key, "{}"] for key, _ in found["surveys"]]})


def _lock(repo):
    """With interpreters that this repository pins, so that the tests seldom download one."""
    (repo.root / "toy/locks/parent").mkdir(parents=True)
    shutil.copy("3rdparty/locks/jax-cuda/python-linux-arm64.json", repo.root / "toy/locks/parent")
    repo.lock("plain", "parent", "child")
    repo.pants("generate-lockfiles", "--resolve=debian", "--resolve=vendor")
    repo.pants("--gusset-sandbox=auto", "generate-lockfiles", "--resolve=gusset-sandbox")


def _lock_downloads(repo, mirror):
    """The file's URL is part of its lock and so can have no port: `mirror` is its proxy."""
    mirror.files["/corpus.txt"] = toys.CORPUS
    repo.pants("generate-lockfiles", "--resolve=corpus", http_proxy=mirror.origin)
    hub = Hub()
    hub.commit(toys.MODEL)
    # The Hub's library comes from the machine's index.
    index = {"PANTS_GUSSET_INDEX_URL": os.environ.get("PANTS_GUSSET_INDEX_URL", "")}
    repo.pants("generate-lockfiles", "--resolve=tiny", HF_ENDPOINT=hub.origin, **index)
    hub.stop()


def _empty_store(repo):
    """Locking leaves more there than reading the locks does. What is borrowed stays."""
    for kind in ("envs", *scenario.STORE_KINDS):
        for entry in repo.store.root.glob(f"{kind}/*"):
            if not entry.is_symlink():
                subprocess.run(["rm", "-rf", entry], check=True)


def _run_tests(repo, release):
    """Returns the locks, the baseline and the results, without this machine's name and paths."""
    repo.commit()
    repo.gusset("baseline", "toy:train#tiny", "--runs=2")
    (result,) = repo.root.glob("dist/workloads/*/result.json")
    (repo.root / "nights").mkdir()
    shutil.copy(result, repo.root / "nights/1.json")
    shutil.rmtree(repo.root / "dist")
    output = repo.pants("test", "toy:", fails=True).output
    assert set(re.findall(r"^✕ ([\w/.]+)", output, re.MULTILINE)) == {"toy/test_fails.py"}, output
    shutil.copy(result, repo.root / "nights/2.json")

    for path in (*repo.root.glob("dist/results/*"), *repo.root.glob("nights/*")):
        text = path.read_text().replace(f'"{socket.gethostname()}"', '"runner"')
        path.write_text(re.sub(rf"{re.escape(tempfile.gettempdir())}/[\w-]+", "SCRATCH", text))
    repo.gusset("report")
    shutil.copy(repo.root / "dist/report/status.json", release)
    patterns = ("toy/locks/**/*", "toy/baselines/*", "nights/*", "dist/results/*")
    patterns += ("3rdparty/locks/lab/*", "3rdparty/locks/gusset-sandbox/*")
    paths = (path for pattern in patterns for path in repo.root.glob(pattern) if path.is_file())
    return {str(path.relative_to(repo.root)): path.read_text() for path in paths}


def _debian_files():
    paragraphs = (
        f"Package: {name}\nVersion: 1\nFilename: pool/{name}.deb\n"
        f"SHA256: {_sha256(name.encode())}\n{rest}"
        for name, rest in _DEBIAN.items()
    )
    listing, name = lzma.compress("\n".join(paragraphs).encode()), "main/binary-amd64/Packages.xz"
    release = f"SHA256:\n {_sha256(listing)} {len(listing)} {name}\n"
    return {f"/dists/toy/{name}": listing, "/dists/toy/InRelease": release.encode()}


def _registry_files():
    config = json.dumps({"os": "linux", "architecture": "amd64"}).encode()
    digest = f"sha256:{_sha256(config)}"
    kind = "application/vnd.oci.image.config.v1+json"
    manifest = {
        "schemaVersion": 2,
        "config": {"mediaType": kind, "digest": digest, "size": len(config)},
        "layers": [{"digest": f"sha256:{_sha256(b'layer')}", "size": 5}],
    }
    return {
        "/v2/": b"{}",
        "/v2/toys/vendor/manifests/1": json.dumps(manifest).encode(),
        f"/v2/toys/vendor/blobs/{digest}": config,
    }


def _sha256(content):
    return hashlib.sha256(content).hexdigest()


def _write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(f"Usage: tests/gusset/promises/record COMMIT\n{__doc__}")
    with tempfile.TemporaryDirectory() as directory:
        record(sys.argv[1], Path(directory))
