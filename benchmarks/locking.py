"""Locking `jax-cuda`, beside Pex and pip-tools.

All three use this machine's index, start with an empty HTTP cache, and resolve the same
requirements for Python 3.12. The peers lock linux/amd64 alone, and no interpreter.
"""

from __future__ import annotations

import shutil

from harness import Checkout, median, row

REQUIREMENTS = ["jax[cuda13]", "flax", "optax", "pytest"]


def gusset(repo: Checkout, stack: str) -> float:
    """It keeps no HTTP cache between runs, and with no flag it keeps none of the old pins."""
    return median(lambda: repo.run("./pants", "generate-lockfiles", f"--resolve={stack}"))


def measure(repo: Checkout) -> None:
    """Locking jax-cuda, beside Pex and pip-compile"""
    (repo.root / "amd64").mkdir()
    (repo.root / "amd64/BUILD").write_text(
        f'accelerator_stack(name="amd64", accelerator="cuda13", requirements={REQUIREMENTS})'
    )
    (repo.root / "requirements.in").write_text("\n".join(REQUIREMENTS))
    repo.run("./pants", "export", "--resolve=gusset")
    tools = repo.root / "dist/export/python/virtualenvs/gusset/bin"

    row("`generate-lockfiles`, for amd64 alone", gusset(repo, "amd64"))
    ours = gusset(repo, "jax-cuda")
    row("`generate-lockfiles --resolve=jax-cuda`, for amd64 and arm64", ours)

    # Pex hides pip's settings, and with them this machine's index, unless it is told not to.
    pex = [tools / "pex3", "lock", "create", "--use-pip-config", "--pip-version=26.2.1"]
    peers = (
        ("pex3 lock create", 10, [*pex, "-r", "requirements.in", "-o", "pex.lock"]),
        ("pip-compile --generate-hashes", 30, [tools / "pip-compile", "--generate-hashes"]),
    )
    for name, target, command in peers:
        cache = repo.scratch / "cache"
        cache.mkdir()
        variables = ("PEX_ROOT", "PIP_CACHE_DIR", "PIP_TOOLS_CACHE_DIR", "TMPDIR")
        repo.race(f"`{name}`", command, ours, target, **dict.fromkeys(variables, str(cache)))
        shutil.rmtree(cache)
