"""What a real cluster cannot readily be made to do, with scripted clients."""

import json
import os
import tarfile

import pytest

from gusset.errors import GussetError
from gusset.images.references import DEFAULT_REGISTRY, Reference
from gusset.store.progress import Progress
from gusset.testing.reaper import reaping
from gusset.testing.secrets import Masker
from gusset.workloads import spec
from gusset.workloads.judging.spec import Checks
from gusset.workloads.launchers import kubernetes, slurm
from gusset.workloads.launchers.clients import Client
from gusset.workloads.launchers.interface import Job, unique_name
from gusset.workloads.logs import Logs
from gusset.workloads.supervision import see_through

IMAGE = Reference.parse(f"team/jax@sha256:{'0' * 64}", "test")
KUBERNETES = spec.Cluster("toy:c", "cpu", "test", 60, kubernetes=(spec.Kubernetes(),))
SLURM = spec.Cluster("toy:c", "cpu", "test", 60, slurm=(spec.Slurm("pyxis"),))
WORKLOAD = spec.Workload("toy:w", spec.Shape("cpu", 1, 0), ("true",), Checks())
JOB = Job(unique_name("toy:w"), WORKLOAD, {})


@pytest.fixture
def client(tmp_path, monkeypatch):
    for module in (kubernetes, slurm):
        monkeypatch.setattr(module, "_POLL_SECONDS", 0.01)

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
    failure = see_through(WORKLOAD, launcher, logs, Progress(print)).failure
    assert failure.startswith("Could not read the log of node 0") if status else not failure
    assert logs.tail(0) == "a line"


def test_kubectl_in_a_pod_keeps_its_service_account(client):
    script = 'case "$*" in *--request-timeout*) exit 1 ;; esac; echo jobset.x-k8s.io/v1alpha2'
    in_a_pod = client({"KUBERNETES_SERVICE_HOST": "127.0.0.1"}, kubectl=script)
    assert kubernetes.uses_jobset(KUBERNETES, in_a_pod, JOB)


@pytest.mark.parametrize(
    "state", ["REQUEUED", "REQUEUE_FED", "RESV_DEL_HOLD", "RESIZING", "SIGNALING", "STOPPED"]
)
def test_a_slurm_job_in_a_rare_state_has_not_ended(client, logs, tmp_path, state):
    shown = f"echo JobId=7 JobState={state} Reason=None ExitCode=0:0"
    scripted = client(sbatch="echo 7", scontrol=shown, scancel="")
    launcher = slurm.Slurm(JOB, SLURM, scripted, tmp_path, IMAGE)
    with reaping(Progress(print)) as reaper:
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
    with reaping(Progress(print)) as reaper:
        launcher.start(logs, reaper)
        assert launcher.poll().queued == "job 7 is PENDING (Priority)"
    assert "--clusters=far" in (tmp_path / "scancel.calls").read_text()


def test_what_pyxis_is_given(client, tmp_path):
    script = slurm.Slurm(JOB, SLURM, client(), tmp_path, IMAGE).describe()
    assert f"--container-image=registry-1.{DEFAULT_REGISTRY}#team/jax:sha256:" in script
    with pytest.raises(GussetError, match="pyxis cannot mount"):
        slurm.Slurm(JOB, SLURM, client(), tmp_path / "a,b", IMAGE).describe()
