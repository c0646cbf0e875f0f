"""What a real cluster cannot readily be made to do, with scripted clients."""

import json
import os
import sys
import tarfile
import time
from dataclasses import replace

import pytest

from gusset.devices.host import Host
from gusset.errors import GussetError
from gusset.execution.secrets import Masker
from gusset.model.references import DEFAULT_REGISTRY, Reference
from gusset.model.workloads import workload as workloads
from gusset.model.workloads.checks import Checks
from gusset.reaper import reaping
from gusset.store.progress import Progress
from gusset.workloads.judging.network import problems
from gusset.workloads.launchers import kubernetes, slurm, waiting
from gusset.workloads.launchers.interface import Client, Job, unique_name
from gusset.workloads.launchers.local import Local
from gusset.workloads.launchers.pods import PodTracker
from gusset.workloads.logs import Logs, log_of
from gusset.workloads.supervision import run_to_end

IMAGE = Reference.parse(f"team/jax@sha256:{'0' * 64}", "test")
KUBERNETES = workloads.KubernetesCluster("toy:c", "cpu", "test", 60)
SLURM = workloads.SlurmCluster("toy:c", "cpu", "test", 60, container="pyxis")
WORKLOAD = workloads.Workload("toy:w", workloads.Shape("cpu", 1, 0), ("true",), Checks())
JOB = Job(unique_name("toy:w"), WORKLOAD, {})


@pytest.fixture
def client(tmp_path, monkeypatch):
    for module in (kubernetes, slurm):
        monkeypatch.setattr(module, "_POLL_SECONDS", 0.01)
        monkeypatch.setattr(module, "pause_between_polls", lambda _: time.sleep(0.01))

    def make(variables=(), **scripts):
        for name, script in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        return Client("toy:c", {"PATH": f"{tmp_path}:{os.defpath}", **dict(variables)})

    return make


@pytest.fixture
def logs(tmp_path):
    return Logs(tmp_path, 1, 1, Masker([]))


@pytest.mark.parametrize("status", [0, 1])
def test_a_pod_whose_log_cannot_be_read_does_not_pass(client, logs, tmp_path, status):
    ended = {"name": "workload", "state": {"terminated": {"exitCode": 0}}}
    pod = {"metadata": {"name": "p", "uid": "1"}, "status": {"containerStatuses": [ended]}}
    listing = {"items": [{"kind": "Job", "metadata": {}, "spec": {}}, {"kind": "Pod", **pod}]}
    with tarfile.open(tmp_path / "outputs.tar", "w") as outputs:
        outputs.addfile(tarfile.TarInfo("stop"))
    script = f"""case $1 in
        create) echo 1 2 ;;
        get) echo '{json.dumps(listing)}' ;;
        logs) echo '2026-01-31T00:00:00.000000000Z a line'; exit {status} ;;
        exec) cat '{tmp_path}/outputs.tar' ;;
    esac"""
    launcher = kubernetes.Kubernetes(JOB, KUBERNETES, client(kubectl=script), str(IMAGE), False)
    failure = run_to_end(WORKLOAD, launcher, logs, Progress(print)).failure
    assert failure.startswith("Could not read the log of node 0") if status else not failure
    assert logs.tail(0) == "a line"


def test_a_slurm_job_with_no_log_does_not_pass(client, logs, tmp_path, monkeypatch):
    monkeypatch.setattr(slurm, "_FILE_SYSTEM_LAG_SECONDS", 0)
    scripted = client(
        sbatch=f"echo 0 >'{tmp_path}/{slurm.WORK}/node-0.exit'; echo 7",
        scontrol="echo JobState=COMPLETED Reason=None ExitCode=0:0",
        scancel="",
    )
    launcher = slurm.Slurm(JOB, SLURM, scripted, tmp_path, IMAGE)
    failure = run_to_end(WORKLOAD, launcher, logs, Progress(print)).failure
    assert failure.startswith("Slurm left no log of node 0")


def run_here(directory, logs, ranks, program):
    shape = workloads.Shape("cpu", 1, ranks, process_per_device=True)
    workload = replace(WORKLOAD, shape=shape, command=("python", "-c", program))
    environ = {"PATH": f"{os.path.dirname(sys.executable)}:{os.defpath}", "PYTHONPATH": ""}
    launcher = Local(
        Job(unique_name("toy:w"), workload, {}),
        Host({}, directory, print),
        directory,
        directory,
        (),
        environ,
    )
    return run_to_end(workload, launcher, logs, Progress(print))


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_log_is_whole_though_the_disk_is_slow_and_a_process_stays(tmp_path, ranks):
    class SlowLogs(Logs):
        def write(self, node, lines):
            time.sleep(1.5 * (b"first" in lines))
            super().write(node, lines)

    logs = SlowLogs(tmp_path, 1, ranks, Masker([]))
    program = (
        "import os, subprocess\n"
        "subprocess.Popen(['sleep', '60'], env={'GUSSET_RUN': os.environ['GUSSET_RUN']})\n"
        "print('first\\nloss: nan', end='')"
    )
    assert not run_here(tmp_path, logs, ranks, program).failure
    assert {logs.tail(rank) for rank in range(ranks)} == {"first\nloss: nan"}


def test_the_users_modules_do_not_shadow_those_of_the_agent(tmp_path, logs):
    (tmp_path / "resource.py").write_text("NAME = 'mine'")
    assert not run_here(tmp_path, logs, 1, "import resource; print(resource.NAME)").failure
    assert logs.tail(0) == "mine"


def test_a_log_that_cannot_be_written_fails_the_run(tmp_path, logs):
    (tmp_path / "rank-0.log").unlink()
    (tmp_path / "rank-0.log").symlink_to("/dev/full")
    assert "No space left" in run_here(tmp_path, logs, 1, "print('loss: nan')").failure


def test_kubectl_in_a_pod_keeps_its_service_account(client):
    script = 'case "$*" in *--request-timeout*) exit 1 ;; esac; echo jobset.x-k8s.io/v1alpha2'
    in_a_pod = client({"KUBERNETES_SERVICE_HOST": "127.0.0.1"}, kubectl=script)
    assert kubernetes.serves_jobsets(KUBERNETES, in_a_pod, "toy:w")


@pytest.mark.parametrize(
    "state", ["REQUEUED", "REQUEUE_FED", "RESV_DEL_HOLD", "RESIZING", "SIGNALING", "STOPPED"]
)
def test_a_slurm_job_in_a_rare_state_has_not_ended(client, logs, tmp_path, state):
    shown = f"echo JobId=7 JobState={state} Reason=None ExitCode=0:0"
    scripted = client(sbatch="echo 7", scontrol=shown, scancel="")
    launcher = slurm.Slurm(JOB, SLURM, scripted, tmp_path, IMAGE)
    with reaping(print) as reaper:
        launcher.start(logs, reaper)
        status = launcher.poll()
    assert not status.failure and not status.done


def test_a_job_is_followed_to_the_cluster_that_took_it(client, logs, tmp_path):
    scripted = client(
        sbatch="echo 'You have 12 hours left'; echo '7;far'",
        scontrol="""case "$*" in
            ping) ;;
            --clusters=far*' 7') echo JobState=PENDING Reason=Priority ExitCode=0:0 ;;
            *) echo Invalid job id >&2; exit 1 ;;
        esac""",
        scancel='echo "$*" >>"$0.calls"',
    )
    launcher = slurm.Slurm(JOB, SLURM, scripted, tmp_path, IMAGE)
    with reaping(print) as reaper:
        launcher.start(logs, reaper)
        assert launcher.poll().queued == "job 7 is PENDING (Priority)"
    assert "--clusters=far" in (tmp_path / "scancel.calls").read_text()


def test_what_pyxis_is_given(client, tmp_path):
    script = slurm.Slurm(JOB, SLURM, client(), tmp_path, IMAGE).describe()
    assert f"--container-image=registry-1.{DEFAULT_REGISTRY}#team/jax:sha256:" in script
    with pytest.raises(GussetError, match="pyxis cannot mount"):
        slurm.Slurm(JOB, SLURM, client(), tmp_path / "a,b", IMAGE).describe()


def test_a_node_for_tests_fits_a_four_hour_partition_and_names_no_container(client, tmp_path):
    job = replace(JOB, workload=replace(WORKLOAD, timeout=4 * 3600), only_holds=True)
    launcher = slurm.Slurm(job, SLURM, client(srun=""), tmp_path, IMAGE)
    step = " ".join(launcher.beside(["worker"])[0])
    assert "--time=240 " in launcher.describe() and "--container-image=" in step
    assert "--container-name" not in step + launcher.describe()


def test_a_container_job_gets_a_home_and_the_proxy_for_its_pull(client, logs, tmp_path):
    variables = {"https_proxy": "http://proxy.test", "PRIVATE": "yes"}
    scripted = client(variables, sbatch='env >"$0.environ"; echo 7', scontrol="", scancel="")
    launcher = slurm.Slurm(JOB, SLURM, scripted, tmp_path, IMAGE)
    assert "--container-writable" in launcher.describe() and "HOME=/tmp" in launcher.describe()
    assert "env --unset=https_proxy " in launcher.describe()
    with reaping(print) as reaper:
        launcher.start(logs, reaper)
    given = (tmp_path / "sbatch.environ").read_text()
    assert "https_proxy=http://proxy.test" in given and "PRIVATE" not in given


@pytest.mark.parametrize(
    ("message", "fails"),
    [
        ("read: connection reset by peer", False),
        ("503 Service Unavailable", False),
        ("denied", True),
    ],
)
def test_only_a_refused_pull_fails_the_run(message, fails):
    state = {"waiting": {"reason": "ErrImagePull", "message": message}}
    status = {"containerStatuses": [{"name": "workload", "image": "image", "state": state}]}
    pod = {"kind": "Pod", "metadata": {"name": "p", "uid": "1"}, "status": status}
    found = PodTracker(1, 1).status([{"kind": "Job", "metadata": {}, "spec": {}}, pod])
    assert message in (found.failure if fails else found.queued)
    assert bool(found.failure) == fails


def test_a_run_that_its_queue_evicts_says_so():
    pod = {"kind": "Pod", "metadata": {"name": "p", "uid": "1", "deletionTimestamp": "now"}}
    run = {"kind": "JobSet", "metadata": {}, "spec": {"suspend": True}}
    assert "Its queue took its nodes back" in PodTracker(1, 1).status([run, pod]).failure


def test_a_suspended_run_is_explained_in_kueues_words():
    words = "insufficient unused quota for nvidia.com/gpu in flavor h100, 8 more needed"
    status = {"conditions": [{"type": "QuotaReserved", "status": "False", "message": words}]}
    run = {"kind": "JobSet", "metadata": {"name": "a", "uid": "1"}, "spec": {"suspend": True}}
    answer = json.dumps({"items": [{"status": status}]})
    assert waiting.explanation(run, lambda *_: answer) == f"Kueue: {words}"


@pytest.mark.parametrize(
    ("declared", "network", "fails"),
    [(True, "IB", False), (True, "Socket", True), (False, "Socket", False)],
)
def test_a_fast_network_must_have_been_used(tmp_path, declared, network, fails):
    cluster = replace(SLURM, kind="gpu", fast_network=declared)
    workload = replace(WORKLOAD, shape=workloads.Shape("cuda13", 2, 8), cluster=cluster)
    job = replace(JOB, workload=workload)
    for rank, used in enumerate(["IB", network]):
        log_of(tmp_path, rank).write_text(f"node:41:77 [0] NCCL INFO Using network {used}\n")
    assert ("rank 1 fell back to sockets" in "".join(problems(job, tmp_path, 2))) == fails
    assert job.variables().get("NCCL_DEBUG") == ("INFO" if declared else None)
    on_purpose = replace(job, workload=replace(workload, variables=(("NCCL_NET", "Socket"),)))
    assert not list(problems(on_purpose, tmp_path, 2))
