"""Publishing from a machine that has set Gusset up, and has nothing else but the registry."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from harness import Checkout, disk_usage, row
from tests.support.registries import Registry

BUMPED = "absl-py"


def new_machine(repo: Checkout) -> tuple[dict[str, str], float]:
    """Set Gusset up with empty caches. Returns the variables for those, and the seconds it took."""
    shutil.rmtree(repo.root / "dist", ignore_errors=True)
    caches = Path(tempfile.mkdtemp(dir=repo.scratch))
    variables = {"GUSSET_CACHE": f"{caches}/gusset", "PANTS_LOCAL_STORE_DIR": f"{caches}/pants"}
    return variables, repo.run("./pants", "list", "images:", **variables)


def measure(repo: Checkout) -> None:
    """`publish images:jax-cuda` with empty caches, after a source edit and after a bump"""
    with Registry(repo.scratch / "registry") as registry:
        flag = f"--gusset-registry={registry.address}"
        publish = ("./pants", flag, "publish", "images:jax-cuda")
        repo.run(*publish)

        def on_a_new_machine(title: str, *, seconds: float = 0, megabytes: float = 0) -> None:
            variables, set_up = new_machine(repo)
            caches = Path(variables["GUSSET_CACHE"]).parent
            row("Set-up, to the end of `list`", set_up)
            before = disk_usage(caches)
            row(title, repo.run(*publish, **variables), at_most=seconds)
            row(
                "The disk that it takes",
                (disk_usage(caches) - before) / 1e6,
                "MB",
                at_most=megabytes,
            )

        repo.edit("src/python/models/train.py")
        on_a_new_machine("After a source edit", seconds=1.5, megabytes=400)

        pins = (repo.root / "3rdparty/locks/jax-cuda/linux-amd64.txt").read_text().split()
        (older,) = (pin.replace("==", "<") for pin in pins if pin.startswith(f"{BUMPED}=="))
        build = repo.root / "3rdparty/BUILD"
        build.write_text(build.read_text().replace('"jax[cuda13]",', f'"jax[cuda13]", "{older}",'))
        shutil.rmtree(repo.root / "3rdparty/locks/jax-te")  # It would be locked again too.
        repo.run("./pants", "--gusset-keep-pins", "generate-lockfiles", "--resolve=jax-cuda")
        on_a_new_machine(f"After bumping {BUMPED}")
