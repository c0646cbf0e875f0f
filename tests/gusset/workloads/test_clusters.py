"""The jax-cpu image, on a real kubelet and on real Slurm, through real Pants."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.support import engines, kubernetes, slurm
from tests.support.registries import Registry
from tests.support.repo import Repo
from tests.support.stores import OUTER
from tests.support.tools import wait_for
from tests.support.workloads import (
    ONE_MISBEHAVES,
    SECRET,
    check_probe,
    directory_of,
    probe_row,
    python,
    run_name,
    sleepers,
)

OUTSIDE = f"registry.example.com/jax@sha256:{'0' * 64}"
JAX = {
    "entry_point": "models.collectives",
    "steps": 10,
    "metrics": {"all_reduce": {"better": "higher"}},
    "require_logs": ["broadcast is correct on 2 devices"],
}
WAITS = {"command": python(ONE_MISBEHAVES, "print('waiting', os.environ['GUSSET_RUN'])")}
KILLED = {"command": python(ONE_MISBEHAVES, "os.kill(os.getpid(), 9)")}


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("registry") / "files") as server:
        yield server


@pytest.fixture(scope="module")
def repo(tmp_path_factory, registry):
    repo = Repo(tmp_path_factory.mktemp("repo"))
    for directory in ("src/python/models", "clusters"):
        shutil.copytree(directory, repo.root / directory)
    repo.copy_base_lock()
    repo.write({"src/python/models/BUILD": "python_sources()"})
    # Real wheels, from the store that outlasts this test.
    repo.environ |= {
        "GUSSET_CACHE": str(OUTER.root.parent),
        "PANTS_GUSSET_REGISTRY": registry.address,
        "TOKEN": SECRET,
    }
    shutil.copytree("3rdparty/locks/jax-cpu", repo.root / "toy/locks/jax-cpu")
    yield repo
    repo.stop()


def declare(repo, cluster, **rows):
    build = f"""
python_requirement(name="imports", requirements=["flax", "jax", "numpy", "optax"])
accelerator_stack(name="jax-cpu", accelerator="cpu", requirements=["jax", "flax", "optax"])
debian_base(name="base", platforms=["linux/amd64", "linux/arm64"])
accelerator_image(name="image", stack=":jax-cpu", base=":base", dependencies=["src/python/models"])
workload_test(name="w", stack=":jax-cpu", image=":image", nodes=2, timeout=240, matrix={rows!r})
{cluster[0]}_cluster(name="c", **{ {"accelerator": "cpu", "hardware": "test", **cluster[1]}!r})
"""
    repo.write({"toy/BUILD": build})


def run(repo, *flags, **options):
    return repo.pants("--gusset-cluster=c", *flags, "test", "toy:w", **options)


def started(repo):
    """Pants, and the name of its run, once that is up."""
    shutil.rmtree(directory_of(repo, "a"), ignore_errors=True)
    pants, log = (
        repo.start("./pants", "--gusset-cluster=c", "test", "toy:w"),
        directory_of(repo, "a") / "rank-1.log",
    )
    wait_for(
        lambda: pants.poll() is not None or (log.exists() and "waiting" in log.read_text()),
        "the log",
    )
    assert pants.poll() is None, pants.communicate()[0]
    return pants, run_name(log.read_text())


class TestKubernetes:
    JOB = ("kubernetes", {"api": "job"})

    @pytest.fixture(scope="class")
    @staticmethod
    def shared_cluster(repo, registry):
        with kubernetes.cluster(registry) as cluster:
            repo.program("kubectl", f'exec {cluster.program} "$@"')
            yield cluster

    @pytest.fixture(autouse=True)
    def cluster(self, shared_cluster):
        yield shared_cluster
        wait_for(lambda: not shared_cluster.runs(), "the run to be cleaned up", 60)

    def test_two_jax_ranks_reach_their_verdict_and_arguments_arrive_unchanged(self, repo):
        declare(repo, ("kubernetes", {}), jax=JAX, a=probe_row(shm_gb=2))
        result = run(repo)
        assert (result.outcome("toy:w#jax"), result.outcome("toy:w#a")) == ("ran", "ran")
        assert check_probe(directory_of(repo, "a"))[0]["shm"] == 2 * 2**30
        assert run(repo).outcome("toy:w#jax") == "cached"

    def test_a_killed_rank_is_red(self, repo):
        declare(repo, self.JOB, a=KILLED)
        assert "Rank 1 (on node 1) was killed by SIGKILL" in run(repo, fails=True).output
        assert "started 0" in (directory_of(repo, "a") / "rank-0.log").read_text()

    def test_a_deleted_pod_is_red(self, repo, cluster):
        declare(repo, self.JOB, a=WAITS)
        pants, name = started(repo)
        cluster.kubectl(
            "delete",
            "pods",
            "--wait=false",
            "--selector=batch.kubernetes.io/job-completion-index=1",
        )
        output = pants.communicate()[0]
        assert pants.returncode and "was deleted" in output and f"The pod {name}-" in output

    def test_ctrl_c_cleans_up_and_the_secret_is_only_in_the_secret(self, repo, cluster):
        declare(repo, self.JOB, a={**WAITS, "secrets": ["TOKEN"]})
        pants, _ = started(repo)
        made = cluster.runs()
        assert SECRET not in json.dumps(made)
        assert {each["kind"] for each in made if "ownerReferences" in each["metadata"]} == {
            "Pod",
            "Secret",
            "Service",
        }
        pants.send_signal(signal.SIGINT)
        pants.communicate()

    def test_an_image_that_cannot_be_pulled_and_a_queue_that_never_moves(self, repo, registry):
        missing = {"image": f"{registry.address}/missing@sha256:{'0' * 64}", "command": ["true"]}
        declare(repo, self.JOB, a=missing)
        assert f"cannot pull {missing['image']}" in run(repo, fails=True).output
        declare(repo, ("kubernetes", {"node_selector": {"a": "b"}, "queue_timeout": 3}), a=missing)
        assert "did not start within 3 s" in (output := run(repo, fails=True).output)
        assert "didn't match Pod's node affinity/selector" in output

    def test_an_unreachable_cluster(self, repo):
        declare(repo, ("kubernetes", {"context": "gone"}), a=WAITS)
        assert "Cannot reach toy:c" in run(repo, fails=True).output

    @pytest.fixture
    def jobsets(self, cluster):
        if not os.environ.get("JOBSET_CRD"):
            pytest.skip("set JOBSET_CRD to the path of JobSet's CustomResourceDefinition")
        cluster.kubectl("apply", "--server-side", f"--filename={os.environ['JOBSET_CRD']}")
        wait_for(lambda: "jobset.x-k8s.io" in cluster.kubectl("api-versions"), "JobSet's API")

    @pytest.mark.parametrize("example", ["eks", "gke-gpu", "gke-tpu"])
    def test_the_api_server_accepts_the_examples(self, repo, cluster, jobsets, example):
        tpu = example == "gke-tpu"
        shape = {"tpu_type": "v6e-16", "slices": 2, "nodes": 1} if tpu else {"devices": 8}
        row = {"stack": None, "image": OUTSIDE, "accelerator": "tpu" if tpu else "cuda13", **shape}
        declare(repo, self.JOB, a={**row, **WAITS, "secrets": ["TOKEN"], "host_memory_gb": 100})
        repo.write(
            {
                "clusters/BUILD": Path("clusters/BUILD")
                .read_text()
                .replace("context=", "description=")
            }
        )
        printed = repo.pants(
            f"--gusset-cluster={example}", "--gusset-dry-run", "test", "toy:w"
        ).stdout
        secret, jobset = json.loads(printed)["items"]
        assert secret["data"] == {"TOKEN": "***"} and not cluster.runs("jobsets")
        (replicated,) = jobset["spec"]["replicatedJobs"]
        job = {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": "a"},
            **replicated["template"],
        }
        # The CRD checks only shapes, so its Job also goes through the API server's own validation.
        for each in (jobset, job):
            cluster.kubectl(
                "create",
                "--dry-run=server",
                "--validate=strict",
                "--filename=-",
                stdin=json.dumps(each),
            )
        limits = job["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]
        assert (replicated["replicas"], job["spec"]["completions"]) == ((2, 4) if tpu else (1, 2))
        assert (
            limits.items() >= ({"google.com/tpu": "4"} if tpu else {"nvidia.com/gpu": "8"}).items()
        )
        assert ("vpc.amazonaws.com/efa" in limits) == (example == "eks")

    @pytest.mark.parametrize(
        ("state", "message"),
        [
            ("Failed", "The JobSet failed"),
            ("Completed", "not every node was seen to end"),
            ("", "suspended until its queue admits it"),
        ],
    )
    def test_the_status_of_a_jobset(self, repo, cluster, jobsets, state, message):
        settings = {"queue": "q", "queue_timeout": 120 if state else 2}
        declare(repo, ("kubernetes", settings), a={**WAITS, "image": OUTSIDE})
        pants = repo.start("./pants", "--gusset-cluster=c", "test", "toy:w")
        if state:
            (jobset,) = wait_for(lambda: cluster.runs("jobsets"), "the JobSet")
            patch = json.dumps({"status": {"terminalState": state}})
            cluster.kubectl(
                "patch",
                "jobset",
                jobset["metadata"]["name"],
                "--subresource=status",
                "--type=merge",
                f"--patch={patch}",
            )
        assert message in pants.communicate()[0] and pants.returncode
        assert not cluster.runs("jobsets")


class TestSlurm:
    PLAIN = ("slurm", {})

    @pytest.fixture(scope="class")
    @staticmethod
    def shared_cluster(repo):
        with slurm.cluster() as cluster, engines.engine("podman", in_memory=True) as podman:
            repo.environ |= {**cluster.variables, **podman.variables}
            yield cluster

    @pytest.fixture(autouse=True)
    def cluster(self, shared_cluster):
        yield shared_cluster
        wait_for(lambda: not shared_cluster.call("squeue", "--noheader"), "the job to be gone", 60)

    def test_two_jax_ranks_in_containers_reach_their_verdict(self, repo):
        declare(
            repo,
            ("slurm", {"container": "podman", "container_args": ["--tls-verify=false"]}),
            jax=JAX,
            a=probe_row(shm_gb=2),
        )
        assert run(repo).outcome("toy:w#jax") == "ran"
        assert check_probe(directory_of(repo, "a"))[0]["shm"] == 2 * 2**30

    def test_arguments_arrive_unchanged_in_the_stacks_environment(self, repo):
        declare(repo, ("slurm", {"sbatch_args": ["--cpus-per-task=1"]}), a=probe_row())
        in_a_job = {"SLURM_JOB_ID": "9999", "SLURM_CPU_BIND": "mask_cpu:0xF00", "SLURM_GPUS": "8"}
        run(repo, PRIVATE="of the user", **in_a_job)
        record = check_probe(directory_of(repo, "a"))[0]
        assert not record.keys() & {"PRIVATE", "SLURM_GPUS"}
        assert record["SRUN_CPUS_PER_TASK"] == "1"

    def test_a_node_may_outlast_another_by_more_than_the_sites_wait_time(self, repo):
        program = "import os, time; time.sleep(4 * int(os.environ['RANK']))"
        declare(repo, self.PLAIN, a={"command": python(program)})
        assert run(repo).outcome("toy:w#a") == "ran"

    def test_a_killed_rank_is_red(self, repo):
        declare(repo, self.PLAIN, a=KILLED)
        output = run(repo, fails=True).output
        assert "Rank 1 (on node 1) was killed by SIGKILL" in output
        wait_for(lambda: not sleepers(run_name(output)), "the ranks to die", 20)

    def test_a_cancelled_job_is_red_and_ctrl_c_cancels(self, repo, cluster):
        declare(repo, self.PLAIN, a=WAITS)
        pants, name = started(repo)
        cluster.call("scancel", f"--name={name}")
        assert "ended as CANCELLED" in pants.communicate()[0] and pants.returncode
        pants, _ = started(repo)
        pants.send_signal(signal.SIGINT)
        pants.communicate()
        wait_for(lambda: not (directory_of(repo, "a") / ".slurm").exists(), "its files to go", 20)

    def test_a_job_that_slurm_refuses_and_a_dry_run_for_pyxis(self, repo):
        declare(repo, ("slurm", {"sbatch_args": ["--partition=gone"]}), a=WAITS)
        assert "invalid partition" in run(repo, fails=True).output
        declare(repo, ("slurm", {"container": "pyxis"}), a={**WAITS, "image": OUTSIDE})
        assert (
            "--container-image=registry.example.com#jax:sha256:0"
            in run(repo, "--gusset-dry-run").stdout
        )

    def test_the_local_launcher_runs_an_image_too(self, repo):
        declare(repo, self.PLAIN, a=probe_row(stack=None, shm_gb=2))
        repo.pants("test", "toy:w")
        assert check_probe(directory_of(repo, "a"))[0]["shm"] == 2 * 2**30
