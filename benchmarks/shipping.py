"""Shipping the jax-cuda stack from local wheels, beside a Dockerfile and Pex's command line."""

from __future__ import annotations

import functools
import os
import shutil
import sys
import threading
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from uv import find_uv_bin

from harness import STORE, Checkout, disk_usage, median, row
from tests.support.engines import engine
from tests.support.registries import Registry
from wheels import link_wheels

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


def measure(repo: Checkout) -> Ours:
    """Publishing an image and packaging a PEX, without the peers"""
    shutil.copytree(repo.root / "3rdparty/locks/jax-cuda", repo.root / "bench/locks/stack")
    (repo.root / "bench/BUILD").write_text(BUILD.format(more=""))
    repo.run("./pants", "package", "bench:image")  # Downloads whatever the store lacks.
    before = link_wheels(repo, "bench", "stack", STORE)
    shutil.rmtree(repo.root / "dist")

    cold = repo.keep_only_downloads()

    with Registry(repo.scratch / "registry") as registry:

        def publish() -> tuple[float, int]:
            size = disk_usage(registry.directory)
            flag = f"--gusset-registry={registry.address}"
            seconds = repo.run("./pants", flag, "publish", "bench:image")
            return seconds, disk_usage(registry.directory) - size

        first, whole = publish()
        row("Gusset: first build and push", first)
        pex = repo.run("./pants", "package", "bench:pex")
        row("Gusset: first PEX", pex)

        sent = []

        def after_edit() -> float:
            repo.edit("src/python/models/train.py")
            seconds, size = publish()
            sent.append(size)
            return seconds

        row("Gusset: after a source edit", median(after_edit), at_most=5)
        row("Its growth of the registry", max(sent) / 1e6, "MB", at_most=1)

        (old,) = (line for line in before.split() if line.startswith(f"{BUMPED}=="))
        (repo.root / "bench/BUILD").write_text(BUILD.format(more=f', "{old.replace("==", "<")}"'))
        repo.run("./pants", "--gusset-keep-pins", "generate-lockfiles", "--resolve=stack")
        bump, size = publish()
        row(f"Gusset: after bumping {BUMPED}", bump)
        row("Its share of the image's bytes", 100 * size / whole, "%", at_most=3)
    after = link_wheels(repo, "bench", "stack", cold)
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
    cases = (("first build and push", ours.first, 6), (f"after bumping {BUMPED}", ours.bump, 25))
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
        script = 'docker build --network=host -t "$0" "$1" && docker push "$0"'
        command = ("sh", "-c", script, name, context)
        for requirements, (case, seconds, target) in zip(ours.requirements, cases):
            (context / "requirements.txt").write_text(requirements)
            repo.race(f"Dockerfile with uv: {case}", command, seconds, target, **variables)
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
        repo.race(name, (*command, *rest), ours.pex, target, PEX_ROOT=str(scratch / "cache"))
        shutil.rmtree(scratch)


def compare(repo: Checkout) -> None:
    """The same beside a Dockerfile with uv, and Pex's command line; this needs root"""
    ours = measure(repo)
    dockerfile(repo, ours)
    pex(repo, ours)
