"""Tests on several nodes, which are pods of one real kubelet or daemons of one real Slurm."""

from __future__ import annotations

import json
import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import Checkout, row
from tests.support import kubernetes, slurm
from tests.support.registries import Registry

SLEEPERS, SECONDS_ASLEEP = 40, 5
TESTS, NODES, DEVICES, SECONDS_A_TEST = 5000, 64, 8, 90
STACK = 'accelerator_tests(stacks=["3rdparty:gusset"])\n'
# In the simulation this is the nodes' python3. In place of pytest, it sleeps and reports a pass.
STAND_IN = """#!/bin/sh
case $1 in *pytest_main.py) ;; *) exec /opt/venv/bin/python3 "$@" ;; esac
for word; do case $word in --junit-xml=*) report=${word#*=} ;; esac; done
echo '<testsuites><testsuite><testcase name="test"/></testsuite></testsuites>' >"$report"
echo '{"selected": 1, "ran": ["'"$word"'"]}' >"${report%/*}/session.json"
exec sleep SECONDS
"""


def _cluster(kind: str, name: str, **fields: object) -> str:
    return f'{kind}_cluster(name="{name}", accelerator="cpu", hardware="CPU", **{fields!r})\n'


@contextmanager
def _kubernetes(repo: Checkout) -> Iterator[tuple[kubernetes.Cluster, dict[str, str]]]:
    with Registry(repo.scratch / "registry") as registry, kubernetes.cluster(registry) as cluster:
        path = f"{cluster.directory}:{os.environ['PATH']}"
        yield cluster, {"PATH": path, "PANTS_GUSSET_REGISTRY": registry.address}


def four_nodes(repo: Checkout) -> None:
    """40 sleeping tests on one node and on four; this needs root"""
    (directory := repo.root / "asleep").mkdir()
    clusters = (
        _cluster(kind, f"{kind}-{nodes}", test_devices=1, max_nodes=nodes)
        for kind in ("slurm", "kubernetes")
        for nodes in (1, 4)
    )
    (directory / "BUILD").write_text(STACK + "".join(clusters))
    for number in range(SLEEPERS):
        text = f"import time\ndef test(): time.sleep({SECONDS_ASLEEP})\n"
        (directory / f"test_{number}.py").write_text(text)

    def compare(kind: str, variables: dict[str, str]) -> None:
        def test(nodes: int, spec: str = "asleep:") -> float:
            time.sleep(5)  # For the last run's nodes to go.
            flag = f"--gusset-test-cluster={kind}-{nodes}"
            return repo.run("./pants", flag, "test", "--force", spec, **variables)

        test(4, "asleep/test_0.py")
        four, one = test(4), test(1)
        row(f"{kind}: one node", one)
        row(f"{kind}: four nodes", four)
        row("Four are faster by", one / four, "times", at_least=3.4)

    with slurm.cluster("abcd") as cluster:
        compare("slurm", cluster.variables)
    with _kubernetes(repo) as (_, variables):
        compare("kubernetes", variables)


@contextmanager
def _control_group() -> Iterator[Path]:
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    top = next(place for _, place, kind, *_ in mounts if kind == "cgroup2")
    (group := Path(top, f"gusset-benchmark-{os.getpid()}")).mkdir()
    try:
        yield group
    finally:
        (group / "cgroup.kill").write_text("1")
        time.sleep(2)
        group.rmdir()


def _memory(pids: list[str]) -> Iterator[int]:
    """Give each process's bytes, with shared pages divided among their users."""
    for pid in pids:
        with suppress(OSError, IndexError):
            rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
            yield 1024 * int(re.findall(r"(?m)^Pss: +(\d+)", rollup)[0])


def _requests(cluster: kubernetes.Cluster) -> float:
    metrics = cluster.kubectl("get", "--raw=/metrics")
    return sum(map(float, re.findall(r"(?m)^apiserver_request_total\{.*\} (\S+)$", metrics)))


def simulation(repo: Checkout) -> None:
    """What 5,000 tests on 64 pods ask of this machine and of the API server; this needs root"""
    for number in range(TESTS):
        (path := repo.root / f"many/{number // 100}/test_{number}.py").parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_text("def test(): pass\n")
        path.with_name("BUILD").write_text(STACK)
    with _kubernetes(repo) as (cluster, variables), _control_group() as group:
        (stand_in := cluster.directory / "python3").write_text(
            STAND_IN.replace("SECONDS", str(SECONDS_A_TEST))
        )
        stand_in.chmod(0o755)
        container = {
            "name": "workload",
            "env": [{"name": "PATH", "value": "/stand-in:/usr/bin:/bin"}],
            "volumeMounts": [{"name": "stand-in", "mountPath": "/stand-in/python3"}],
        }
        volume = {"name": "stand-in", "hostPath": {"path": str(stand_in)}}
        overlay = {"spec": {"containers": [container], "volumes": [volume]}}
        (repo.root / "many/BUILD").write_text(
            _cluster("kubernetes", "many", test_devices=DEVICES, max_nodes=NODES, overlay=overlay)
        )
        calls = cluster.directory / "calls"
        noting = f"for word; do case $word in -*) ;; *) echo $word >>{calls}; break ;; esac; done\n"
        cluster.program.write_text(cluster.program.read_text().replace("exec ", f"{noting}exec "))
        joining = ("sh", "-c", 'echo $$ >"$0/cgroup.procs"; exec "$@"', group)
        command = (*joining, "./pants", "--gusset-test-cluster=many", "test", "many::")
        before, processes, memory = _requests(cluster), 0, 0
        with ThreadPoolExecutor() as threads:
            run = threads.submit(repo.run, *command, **variables)
            while not run.done():
                time.sleep(15)
                sizes = list(_memory((group / "cgroup.procs").read_text().split()))
                processes, memory = max(processes, len(sizes)), max(memory, sum(sizes))
        time.sleep(30)  # For the last nodes to go.
        verbs = Counter(calls.read_text().split())
        microseconds = int((group / "cpu.stat").read_text().split()[1])
        row("The run", run.result())
        row("With every device always busy", -(-TESTS // (NODES * DEVICES)) * SECONDS_A_TEST)
        row("This machine's CPU, for each test", microseconds / 1e6 / TESTS)
        row("Its most processes at once", processes, "")
        row("Their most memory", memory / 1e9, "GB")
        row(f"Calls of kubectl: {json.dumps(verbs)}", verbs.total(), "")
        row("Requests to the API server, the cluster's own too", _requests(cluster) - before, "")
        row("Objects left on the cluster", len(cluster.runs()), "")
