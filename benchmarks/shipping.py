"""Shipping the jax-cuda stack from local wheels, beside a Dockerfile and Pex's command line."""

from __future__ import annotations

import os
import shutil
import sys
from dataclasses import dataclass

from dockerfile import Dockerfile, new_node
from harness import STORE, Checkout, disk_usage, median, row
from new_runner import new_machine
from tests.support.registries import Registry
from wheels import link_wheels

BUMPED = "absl-py"  # It shares the largest of the small wheels' layers.
EDITED = "src/python/models/train.py"
BUILD = """\
accelerator_stack(
    name="stack", accelerator="cuda13", python="3.12", platforms=["linux/amd64", "linux/arm64"],
    requirements=["jax[cuda13]", "flax", "optax"{more}],
)
image = dict(stack=":stack", base="images:base", dependencies=["src/python/models"])
accelerator_image(name="gzip", **image)
accelerator_image(name="zstd", compression="zstd", **image)
accelerator_pex(name="pex", stack=":stack", entry_point="models.train")
accelerator_stack(name="bare", accelerator="cpu", python="3.12")
accelerator_image(name="python", stack=":bare", base="images:base")
"""


@dataclass(frozen=True)
class Ours:
    first: float
    edit_on_a_new_machine: float
    bump: float
    pex: float
    requirements: tuple[str, str]  # Before and after the bump.


def _publish(
    repo: Checkout, registry: Registry, name: str, tag: str, **variables: str
) -> tuple[float, int]:
    """Return the seconds that it took, and the bytes by which the registry grew."""
    size, flags = (
        disk_usage(registry.directory),
        (f"--gusset-registry={registry.address}", f"--gusset-image-tags={tag}"),
    )
    seconds = repo.run("./pants", *flags, "publish", f"bench:{name}", **variables)
    return seconds, disk_usage(registry.directory) - size


def _ours(repo: Checkout, registry: Registry) -> Ours:
    shutil.copytree(repo.root / "3rdparty/locks/jax-cuda", repo.root / "bench/locks/stack")
    (repo.root / "bench/BUILD").write_text(BUILD.format(more=""))
    repo.run("./pants", "package", "bench:gzip")  # Downloads whatever the store lacks.
    before = link_wheels(repo, "bench", "stack", STORE)
    shutil.rmtree(repo.root / "dist")

    for_zstd = repo.keep_only_downloads()
    seconds, size = _publish(repo, registry, "zstd", "before")
    row("Gusset with zstd: first build and push", seconds)
    row("Its size", size / 1e9, "GB")
    cold = repo.keep_only_downloads()
    first, whole = _publish(repo, registry, "gzip", "before")
    row("Gusset: first build and push", first)
    row("Its size", whole / 1e9, "GB")
    pex = repo.run("./pants", "package", "bench:pex")
    row("Gusset: first PEX", pex)

    def after_edit(**variables: str) -> tuple[float, int]:
        repo.edit(EDITED)
        return _publish(repo, registry, "gzip", "edited", **variables)

    def on_a_new_machine() -> float:
        variables, _ = new_machine(repo)
        return after_edit(**variables)[0]

    row("Gusset: after a source edit", median(lambda: after_edit()[0]), at_most=5)
    row("Its growth of the registry", after_edit()[1] / 1e6, "MB", at_most=1)
    anew = median(on_a_new_machine)
    row("Gusset: after a source edit, on a new machine", anew, at_most=1.5)

    (old,) = (line for line in before.split() if line.startswith(f"{BUMPED}=="))
    (repo.root / "bench/BUILD").write_text(BUILD.format(more=f', "{old.replace("==", "<")}"'))
    repo.run("./pants", "--gusset-keep-pins", "generate-lockfiles", "--resolve=stack")
    bump, size = _publish(repo, registry, "gzip", "after")
    row(f"Gusset: after bumping {BUMPED}", bump)
    row("Its share of the image's bytes", 100 * size / whole, "%", at_most=3)
    _publish(repo, registry, "zstd", "after", GUSSET_CACHE=str(for_zstd))
    after = link_wheels(repo, "bench", "stack", cold)
    repo.environ["GUSSET_CACHE"] = str(STORE)
    for directory in (cold, for_zstd, repo.root / "dist"):
        shutil.rmtree(directory)
    return Ours(first, anew, bump, pex, (before, after))


def _dockerfile(repo: Checkout, registry: Registry, ours: Ours) -> None:
    (bare := repo.root / "bench/locks/bare").mkdir()
    shutil.copy(repo.root / "bench/locks/stack/python-linux-amd64.json", bare)
    repo.run("./pants", "--gusset-keep-pins", "generate-lockfiles", "--resolve=bare")
    _publish(repo, registry, "python", "latest")
    peer, (before, after) = Dockerfile(repo, registry.address), ours.requirements

    def after_edit() -> float:
        repo.edit(EDITED)
        shutil.copy(repo.root / EDITED, peer.context / "models")
        return peer.build_and_push("edited", before)

    for case, seconds, own, target in (
        ("first build and push", peer.build_and_push("before", before), ours.first, 8),
        ("after a source edit", median(after_edit, 3), ours.edit_on_a_new_machine, 0),
        (f"after bumping {BUMPED}", peer.build_and_push("after", after), ours.bump, 25),
    ):
        row(f"Dockerfile on a new daemon: {case}", seconds)
        row("Gusset is faster by", seconds / own, "times", at_least=target)


def _pulls(repo: Checkout, registry: Registry) -> None:
    def timed(name: str) -> list[float]:
        with new_node(repo) as start:
            return [start(f"{registry.address}/{name}:{tag}") for tag in ("before", "after")]

    cases, peers = (("cold", 1), ("after the bump", 20)), timed("peer")
    for (case, _), seconds in zip(cases, peers):
        row(f"From the pull to `import jax`, {case}: Dockerfile", seconds)
    for name in ("gzip", "zstd"):
        for (case, target), seconds, peer in zip(cases, timed(name), peers):
            row(f"From the pull to `import jax`, {case}: Gusset with {name}", seconds)
            # `gusset init` declares an image for GPUs with zstd.
            row("Gusset is faster by", peer / seconds, "times", at_least=target * (name == "zstd"))


def _pex(repo: Checkout, ours: Ours) -> None:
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


def measure(repo: Checkout) -> None:
    """Publishing an image and packaging a PEX, without the peers"""
    with Registry(repo.scratch / "registry") as registry:
        _ours(repo, registry)


def compare(repo: Checkout) -> None:
    """The same, and pulling, beside a Dockerfile and Pex's command line; this needs root"""
    with Registry(repo.scratch / "registry") as registry:
        ours = _ours(repo, registry)
        _dockerfile(repo, registry, ours)
        _pulls(repo, registry)
    shutil.rmtree(registry.directory)
    _pex(repo, ours)
