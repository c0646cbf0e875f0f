"""Shipping the jax-cuda stack from local wheels, beside a Dockerfile and Pex's command line.

Run as root, with docker-registry, dockerd and a BuildKit client on PATH and 20 GB free:

    ./pants export --resolve=gusset
    dist/export/python/virtualenvs/gusset/bin/python benchmarks/shipping.py [--no-peers]
"""

from __future__ import annotations

import functools
import os
import shutil
import sys
import threading
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from uv import find_uv_bin

from harness import REPOSITORY, STORE, Checkout, checkout, disk_usage, median, row

sys.path[:0] = [str(REPOSITORY), str(REPOSITORY / "src/python")]

# ruff: noqa: E402
from gusset.platforms import AMD64
from gusset.stacks.lockfile import Lock
from gusset.stacks.slices import Slicer
from gusset.stacks.spec import Lockable
from tests.support.engines import engine
from tests.support.registries import Registry

BUMPED = "absl-py"  # It shares the largest of the small wheels' layers.
BUILD = """\
accelerator_stack(
    name="stack", accelerator="cuda13", python="3.12", platforms=["linux/amd64", "linux/arm64"],
    requirements=["jax[cuda13]", "flax", "optax"{more}],
)
accelerator_image(
    name="image", stack=":stack", base="images:base", dependencies=["src/python/models"],
)
accelerator_pex(name="pex", stack=":stack", entry_point="models.train")
accelerator_stack(name="bare", accelerator="cpu", python="3.12")
accelerator_image(name="python", stack=":bare", base="images:base")
"""
DOCKERFILE = """\
FROM {registry}/python
COPY uv requirements.txt /tmp/
RUN /tmp/uv pip install --no-cache --no-deps --no-index -f {wheels} -r /tmp/requirements.txt
COPY models /app/models
"""


@dataclass(frozen=True)
class Ours:
    first: float
    bump: float
    pex: float
    requirements: tuple[str, str]  # Before and after the bump.


def pin_wheels(repo: Checkout, store: Path) -> str:
    """Link the stack's wheels into a directory for the peers, and return its requirements."""
    lock = Lock.read(Lockable("bench", "stack"), repo.root)
    pins = Slicer(lock.packages(AMD64)).shipped()
    (repo.scratch / "wheels").mkdir(exist_ok=True)
    for pin in pins:
        if not (wheel := repo.scratch / "wheels" / pin.filename).exists():
            os.link(store / "v1/blobs" / pin.sha256, wheel)
    return "".join(f"{pin.name}=={pin.version}\n" for pin in pins)


def gusset(repo: Checkout) -> Ours:
    shutil.copytree(repo.root / "3rdparty/locks/jax-cuda", repo.root / "bench/locks/stack")
    (repo.root / "bench/BUILD").write_text(BUILD.format(more=""))
    repo.run("./pants", "package", "bench:image")  # Downloads whatever the store lacks.
    before = pin_wheels(repo, STORE)
    shutil.rmtree(repo.root / "dist")

    # A store with the downloads and what the launcher installed, and nothing made from the stack.
    cold = repo.scratch / "cold"
    (cold / "v1/blobs").mkdir(parents=True)
    (cold / "v1/runtimes").symlink_to(STORE / "v1/runtimes")
    locks = "".join(path.read_text() for path in repo.root.glob("[bi]*/locks/*/*.*"))
    for blob in (blob for blob in (STORE / "v1/blobs").iterdir() if blob.name in locks):
        os.link(blob, cold / "v1/blobs" / blob.name)
    repo.environ["GUSSET_CACHE"] = str(cold)
    repo.run("./pants", "list", "bench:")

    with Registry(repo.scratch / "registry") as registry:

        def publish() -> tuple[float, int]:
            size = disk_usage(registry.directory)
            flag = f"--gusset-registry={registry.address}"
            seconds = repo.run("./pants", flag, "publish", "bench:image")
            return seconds, disk_usage(registry.directory) - size

        first, whole = publish()
        row("Gusset: first build and push", first, "s")
        pex = repo.run("./pants", "package", "bench:pex")
        row("Gusset: first PEX", pex, "s")

        sent = []

        def after_edit() -> float:
            repo.edit("src/python/models/train.py")
            seconds, size = publish()
            sent.append(size)
            return seconds

        row("Gusset: after a source edit", median(after_edit), "s", at_most=5)
        row("Its growth of the registry", max(sent) / 1e6, "MB", at_most=1)

        (old,) = (line for line in before.split() if line.startswith(f"{BUMPED}=="))
        (repo.root / "bench/BUILD").write_text(BUILD.format(more=f', "{old.replace("==", "<")}"'))
        repo.run("./pants", "--gusset-keep-pins", "generate-lockfiles", "--resolve=stack")
        bump, size = publish()
        row(f"Gusset: after bumping {BUMPED}", bump, "s")
        row("Its share of the image's bytes", 100 * size / whole, "%", at_most=3)
    after = pin_wheels(repo, cold)
    repo.environ["GUSSET_CACHE"] = str(STORE)
    for directory in (registry.directory, cold, repo.root / "dist"):
        shutil.rmtree(directory)
    return Ours(first, bump, pex, (before, after))


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def dockerfile(repo: Checkout, ours: Ours) -> None:
    """It is given Debian and Python ready-made, and compiles no bytecode. Gusset does both."""
    context = repo.scratch / "context"
    shutil.copytree(repo.root / "src/python/models", context / "models")
    shutil.copy(find_uv_bin(), context / "uv")
    (repo.root / "bench/locks/bare").mkdir()
    shutil.copy(
        repo.root / "bench/locks/stack/python-linux-amd64.json", repo.root / "bench/locks/bare"
    )
    repo.run("./pants", "--gusset-keep-pins", "generate-lockfiles", "--resolve=bare")
    handler = functools.partial(QuietFiles, directory=str(repo.scratch / "wheels"))
    cases = (("first build and push", ours.first, 4), (f"after bumping {BUMPED}", ours.bump, 25))
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as files,
        Registry(repo.scratch / "registry") as registry,
        engine("docker") as docker,
    ):
        threading.Thread(target=files.serve_forever, daemon=True).start()
        repo.run("./pants", f"--gusset-registry={registry.address}", "publish", "bench:python")
        docker.call("pull", f"{registry.address}/python")
        wheels, name = f"http://127.0.0.1:{files.server_port}/", f"{registry.address}/peer"
        (context / "Dockerfile").write_text(
            DOCKERFILE.format(registry=registry.address, wheels=wheels)
        )
        variables = {**docker.variables, "DOCKER_BUILDKIT": "1"}
        for requirements, (case, seconds, target) in zip(ours.requirements, cases):
            (context / "requirements.txt").write_text(requirements)
            build = repo.run("docker", "build", "--network=host", "-t", name, context, **variables)
            total = build + repo.run("docker", "push", name, **variables)
            row(f"Dockerfile with uv: {case}", total, "s")
            row("Gusset is faster by", total / seconds, "times", at_least=target)
            # To save disk. A changed requirements.txt could reuse none of it.
            docker.call("rmi", name)
            docker.call("builder", "prune", "--all", "--force")
        files.shutdown()
    shutil.rmtree(registry.directory)


def pex(repo: Checkout, ours: Ours) -> None:
    scratch = repo.scratch / "pex"
    local = ("--no-index", "--pre-resolved-dists", scratch / "wheels")
    cases = {
        "`pex --layout packed`": (local, 5),
        "The same with `--no-pre-install-wheels`": ((*local, "--no-pre-install-wheels"), 0),
    }
    pins = ours.requirements[0].split()
    for name, (flags, target) in cases.items():
        shutil.copytree(repo.scratch / "wheels", scratch / "wheels", copy_function=os.link)
        shutil.copytree(repo.root / "src/python/models", scratch / "code/models")
        command = (sys.executable, "-m", "pex", "--layout=packed", *flags, *pins)
        rest = ("--venv", "-D", scratch / "code", "-m", "models.train", "-o", scratch / "train.pex")
        seconds = repo.run(*command, *rest, PEX_ROOT=str(scratch / "cache"))
        row(name, seconds, "s")
        row("Gusset is faster by", seconds / ours.pex, "times", at_least=target)
        shutil.rmtree(scratch)


if __name__ == "__main__":
    with checkout() as copy:
        measured = gusset(copy)
        if "--no-peers" not in sys.argv:
            dockerfile(copy, measured)
            pex(copy, measured)
    print(f"Load over the last 1, 5 and 15 minutes: {os.getloadavg()}")
