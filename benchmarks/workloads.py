"""The local launcher and the manifest renderer."""

from __future__ import annotations

import time

from harness import Checkout, median, peak_memory, row

FAILS = """
import os, sys, time
if os.environ["RANK"] == "1":
    open(sys.argv[1], "w").close()
    sys.exit(1)
time.sleep(600)
"""
CHATTERS = """
import sys
for _ in range(250):
    sys.stdout.write(("x" * 99 + "\\n") * 10_000)
print('{"loss": 1}')
"""


def measure(repo: Checkout) -> None:
    """Starting, failing, logging and rendering a workload"""
    moment = repo.scratch / "failed"
    matrix = {
        "idle": {"command": ["true"]},
        "fails": {"command": ["python", "-c", FAILS, str(moment)]},
        "chatters": {
            "command": ["python", "-c", CHATTERS],
            "devices": 2,
            "process_per_device": True,
            "forbid_logs": ["ERROR"],
            "metrics": {"loss": {"better": "lower"}},
        },
        "large": {
            "command": ["true"],
            "stack": "3rdparty:jax-tpu",
            "image": f"registry.example.com/jax@sha256:{'0' * 64}",
            "nodes": 1,
            "tpu_type": "v6e-256",
            "slices": 4,
        },
    }
    (repo.root / "timed").mkdir()
    build = f"workload_test(name='w', stack='3rdparty:jax-cpu', nodes=2, {matrix=})"
    (repo.root / "timed/BUILD").write_text(build)
    test = ("./pants", "test", "--force")
    repo.run(*test, "timed:w#idle")

    with peak_memory(repo.daemon) as peaks:
        seconds = median(lambda: repo.run(*test, "timed:w#idle"))
    row("Two nodes that do nothing, all of `./pants test`", seconds, at_most=1)
    row("Its largest process", max(peaks) / 1e6, "MB")
    with peak_memory(repo.daemon) as peaks:
        repo.run(*test, "timed:w#chatters")
    row("The same with 1 GB of logs from four ranks", max(peaks) / 1e6, "MB")

    def after_failure() -> float:
        repo.run("sh", "-c", '! "$@"', "sh", *test, "timed:w#fails")
        return time.time() - moment.stat().st_mtime

    row("From a rank's failure to the end of Pants", median(after_failure), at_most=5)
    dry_run = ("./pants", "--gusset-cluster=gke-tpu", "--gusset-dry-run", "test", "timed:w#large")
    row("A dry run of 256 nodes", median(lambda: repo.run(*dry_run)), at_most=1)
