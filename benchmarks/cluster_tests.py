"""Tests on a real kubelet and on real Slurm, which share this machine's cores."""

from __future__ import annotations

import os
import time

from harness import Checkout, median, row
from tests.support import kubernetes, slurm
from tests.support.registries import Registry

BUILD = """\
accelerator_tests(stacks=["3rdparty:jax-cpu"])
kubernetes_cluster(name="kubernetes", accelerator="cpu", hardware="CPU")
slurm_cluster(name="slurm", accelerator="cpu", hardware="CPU")
"""
TESTS = {
    "empty": "def test_it():\n    pass\n",
    "jax": "import jax.numpy\ndef test_it():\n    assert jax.numpy.ones(3).sum() == 3\n",
}
FILES = 40
_SECONDS_TO_GIVE_BACK = 4  # The last run's node.


def _on(repo: Checkout, cluster: str, here: dict[str, float], **variables: str) -> None:
    def test(*specs: str) -> float:
        time.sleep(_SECONDS_TO_GIVE_BACK)
        flag = f"--gusset-test-cluster=timed:{cluster}"
        return repo.run("./pants", flag, "test", "--force", *specs, **variables)

    def edited() -> float:
        repo.edit("timed/test_empty_0.py")
        return test("timed/test_empty_0.py")

    row(f"{cluster}: the first test of a stack", edited())
    row(f"{cluster}: an edited test that does nothing", median(edited), at_most=10)
    for kind, seconds in here.items():
        there = median(lambda kind=kind: test(f"timed/test_{kind}_*.py"), 3)
        row(f"{cluster}: {FILES} {kind} files", there)
        row("Against this machine", there / seconds, "times", at_most=1.5)
    time.sleep(_SECONDS_TO_GIVE_BACK)


def measure(repo: Checkout) -> None:
    """An edited test and 40 small files with --gusset-test-cluster; this needs root"""
    (repo.root / "timed").mkdir()
    (repo.root / "timed/BUILD").write_text(BUILD)
    for kind, text in TESTS.items():
        for number in range(FILES):
            (repo.root / f"timed/test_{kind}_{number}.py").write_text(text)
    repo.run("./pants", "test", "timed/test_jax_0.py")
    here = {}
    for kind in TESTS:
        command = ("./pants", "test", "--force", f"timed/test_{kind}_*.py")
        here[kind] = median(lambda command=command: repo.run(*command), 3)
        row(f"This machine: {FILES} {kind} files", here[kind])
    with slurm.cluster() as nodes:
        _on(repo, "slurm", here, **nodes.variables)
    with Registry(repo.scratch / "registry") as registry, kubernetes.cluster(registry) as cluster:
        path = f"{cluster.directory}:{os.environ['PATH']}"
        _on(repo, "kubernetes", here, PATH=path, PANTS_GUSSET_REGISTRY=registry.address)
