"""`accelerator_tests` on a real kubelet and on real Slurm. Their GPUs are scripted."""

import json
import os
import re
import shutil
import signal
import uuid

import pytest

from tests.support import engines, gpus, kubernetes, slurm
from tests.support.registries import Registry
from tests.support.repo import BASE, Repo
from tests.support.servers import FileServer, Index
from tests.support.stores import runner_wheels
from tests.support.tools import wait_for
from tests.support.wheels import wheel
from tests.support.workloads import AWKWARD, SECRET, check_probe, directory_of, probe_row

THERE = "--gusset-test-cluster=c"
OUTCOMES = {
    "test_good.py": """
        import app, os, subprocess, toy.library
        def test_it():
            print("token", os.environ["TOKEN"], "in", os.getcwd())
            open("extra-output/note", "w").write(os.environ["TOKEN"])
            assert toy.library.one() == 1 and "PRIVATE" not in os.environ
            assert not [name for name in os.environ if name.startswith("SLURM")]
            subprocess.run(["python", "-c", "import app, toy.library"], check=True, cwd="/")
            assert open("toy/corpus.txt").read() == "words"
            assert os.path.getsize("toy/large.txt") == 2**21
    """,
    "test_bad.py": "def test_it(): assert 1 == 2",
    "test_exits.py": "import os\ndef test_it(): os._exit(0)",
    "test_skips.py": "import pytest\ndef test_it(): pytest.skip('no')",
    "test_flaky.py": """
        import os
        def test_it():
            first = not os.path.exists("tried")
            open("tried", "w").close()
            assert not first
    """,
    "test_stuck.py": "import time\ndef test_stuck(): time.sleep(600)",
    "test_absent.py": """
        import importlib
        def test_it():
            try:
                importlib.import_module("rehto.yot"[::-1])
            except ImportError:
                pass
    """,
    "library.py": "def one():\n    return 1\ndef two():\n    return 2\n",
    "other.py": "",
    "large.txt": "x" * 2**21,
}
WAITS = {"test_waits.py": "import os\ndef test_it(): os.system('sleep 876')"}


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("registry") / "files") as server:
        yield server


@pytest.fixture(scope="module")
def index():
    server = Index(*runner_wheels(), wheel("app"))
    yield server
    server.stop()


@pytest.fixture(scope="module")
def shared_repo(tmp_path_factory, registry):
    repo = Repo(tmp_path_factory.mktemp("repo"))
    repo.environ |= {"PANTS_GUSSET_REGISTRY": registry.address, "TOKEN": SECRET, "PRIVATE": "1"}
    yield repo
    repo.stop()


def declare(repo, cluster, files, fields="", more="", kind="cpu", **settings):
    accelerator = "cuda13" if kind == "gpu" else "cpu"
    settings = {"name": "c", "accelerator": kind, "hardware": "H100", **cluster[1], **settings}
    unique = f"\n# {uuid.uuid4()}\n"
    build = f"""
python_sources()
accelerator_stack(name="s", accelerator="{accelerator}", requirements=["app"], waive=["runtime"])
accelerator_tests(name="t", stacks=[":s"], {fields})
{cluster[0]}_cluster(**{settings!r})
{more}
"""
    repo.write({"toy/BUILD": build, **{f"toy/{name}": text for name, text in files.items()}})
    for path in (repo.root / "toy").glob("test_*.py"):
        path.write_text(path.read_text() + unique)
    repo.lock("s")


def address(name):
    return f"toy/test_{name}.py:t@stack=s"


def sleepers():
    def is_one(pid):
        try:
            with open(f"/proc/{pid}/cmdline", "rb") as file:
                return file.read() == b"sleep\x00876\x00"
        except OSError:
            return False

    return list(filter(is_one, os.listdir("/proc")))


class OnAnyCluster:
    def test_outcomes_reports_and_coverage_are_those_of_this_machine(self, repo):
        files = FileServer()
        files.files["/corpus.txt"] = b"words"
        overrides = {
            "test_stuck.py": {"timeout": 3},
            "test_flaky.py": {"retries": 1},
            "test_good.py": {"dependencies": [":corpus", ":large"], "secrets": ["TOKEN"]},
        }
        more = f'remote_file(name="corpus", url="{files.origin}/corpus.txt")\n'
        more += 'file(name="large", source="large.txt")'
        declare(repo, self.CLUSTER, OUTCOMES, f"overrides={overrides}", more)
        repo.pants("generate-lockfiles", "--resolve=corpus")
        names = [name[5:-3] for name in OUTCOMES if name.startswith("test_")]

        def run(*flags):
            goal = ("test", "--report", "--use-coverage", "--output=all", "toy:t", "--", "-s")
            result = repo.pants(*flags, *goal, fails=True)
            cases = sorted((c.get("classname"), [each.tag for each in c]) for c in repo.cases())
            (covered,) = [row for row in result.output.splitlines() if "toy/library.py  " in row]
            assert "token *** in" in result.output and "in test_stuck" in result.output
            (note,) = repo.root.glob("dist/test/*/note")
            assert note.read_text() == "***"
            return result, ([result.outcome(address(name)) for name in names], cases, covered)

        here, (result, there) = run()[1], run(THERE)
        files.stop()
        assert there == here and " in /tmp/gusset-tests-" in result.output
        assert there[0] == ["ran", "failed", "failed", "not run", "ran", "failed", "ran"]
        assert f"{address('absent')} needs toy/other.py" in result.output
        assert "75%" in there[2] and "it passed on attempt 2" in result.output

    def test_tests_share_a_nodes_gpus_and_passes_are_kept_for_its_hardware(self, repo):
        test = """
            import os, time
            def test_it():
                began = time.time()
                time.sleep(1)
                words = os.getcwd().split("/")[2], os.environ["CUDA_VISIBLE_DEVICES"]
                print("used", *words, began, time.time())
        """
        files = {f"test_{name}.py": test for name in "abcd"} | {"test_cpu.py": "def test(): pass"}
        fields = 'devices=1, overrides={"test_d.py": {"devices": 2}, "test_cpu.py": {"devices": 0}}'
        cards = gpus.gpus("H100", "H100")
        declare(
            repo,
            self.CLUSTER,
            files,
            fields,
            kind="gpu",
            test_devices=2,
            **self.having(repo, cards),
        )
        assert repo.pants("--gusset-cluster=c", "test", "toy:t").outcome(address("a")) == "not run"
        goal = (THERE, "test", "--output=all", "toy:t")
        result = repo.pants(*goal, "--", "-s")
        uses = [
            row.split("used ")[1].split() for row in result.output.split("\n") if "used " in row
        ]
        assert len(uses) == 4 and len({node for node, *_ in uses}) == 1
        for device in (card["uuid"] for card in cards):
            spans = sorted((float(a), float(b)) for _, ids, a, b in uses if device in ids)
            assert len(spans) > 1 and all(a[1] <= b[0] for a, b in zip(spans, spans[1:]))
        build = repo.root / "toy/BUILD"
        build.write_text(
            build.read_text().replace("'test_devices'", "'max_nodes': 2, 'test_devices'")
        )
        assert repo.pants(*goal, "--", "-s").outcome(address("a")) == "cached"
        build.write_text(build.read_text().replace("'H100'", "'H100 80GB'"))
        result = repo.pants(*goal, "--", "-s")
        assert [result.outcome(address(name)) for name in ("a", "cpu")] == ["ran", "cached"]

    def test_ctrl_c_gives_the_node_back(self, repo):
        declare(repo, self.CLUSTER, WAITS, 'secrets=["TOKEN"]')
        pants = repo.start("./pants", THERE, "test", "toy:t")
        wait_for(sleepers, "the test")
        assert SECRET not in self.submitted()
        pants.send_signal(signal.SIGINT)
        pants.communicate()
        wait_for(lambda: not sleepers(), "the test to end", 20)

    def test_a_test_that_kills_its_parent_or_its_group_fails_alone(self, repo):
        files = {
            "test_a.py": "import time\ndef test(): time.sleep(3)",
            "test_group.py": "import os\ndef test(): os.killpg(0, 15)",
            "test_parent.py": "import os\ndef test(): os.kill(os.getppid(), 9)",
        }
        declare(repo, self.CLUSTER, files)
        result = repo.pants(THERE, "test", "toy:t", fails=True)
        outcomes = [result.outcome(address(name)) for name in ("a", "group", "parent")]
        assert outcomes == ["ran", "failed", "failed"] and "Lost" not in result.output

    def test_a_node_that_is_not_as_declared_runs_nothing(self, repo):
        files = {"test_a.py": "def test(): pass", "test_big.py": "def test(): pass"}
        fields = 'devices=1, overrides={"test_big.py": {"min_memory_gb": 90}}'
        for cards, message in (
            (gpus.gpus("A100"), 'Put "A100" in that name'),
            (gpus.gpus("H100", driver="550.54"), "needs NVIDIA driver 580 or later"),
        ):
            declare(repo, self.CLUSTER, files, fields, kind="gpu", **self.having(repo, cards))
            result = repo.pants(THERE, "test", "toy:t", fails=True)
            assert result.output.count(message) == 2
        self.having(repo, gpus.gpus("H100"))
        for outcome in ("ran", "cached"):
            result = repo.pants(THERE, "test", "toy:t")
            assert [result.outcome(address(name)) for name in ("a", "big")] == [outcome, "not run"]
            assert "at least 90 GB, but a node of toy:c has 1 x NVIDIA H100" in result.output
        self.having(repo, [{**gpus.gpus("H100")[0], "memory.total": "95830 MiB"}])
        result = repo.pants(THERE, "test", "toy:t")
        assert result.outcome(address("big")) == "ran" and "not run" not in result.output

    @pytest.mark.parametrize("flags", [(), ("--no-pantsd",)])
    def test_nodes_come_as_tests_wait_and_go_when_idle(self, repo, flags):
        test = "import os\ndef test(): os.system('sleep 876')"
        files = {f"test_{name}.py": test for name in "abcde"}
        declare(repo, self.CLUSTER, files, max_nodes=4, test_devices=1)
        pants = repo.start("./pants", *flags, THERE, "test", "toy:t")
        wait_for(lambda: len(sleepers()) == 4, "four tests at once")
        assert self.nodes() == 4
        for pid in sleepers():
            os.kill(int(pid), signal.SIGTERM)
        wait_for(lambda: self.nodes() == len(sleepers()) == 1, "three nodes to go", 25)
        os.kill(int(sleepers()[0]), signal.SIGTERM)
        output = pants.communicate()[0]
        assert not pants.returncode and output.count("Tests run on toy:c") == 4

    def test_a_preempted_test_runs_again_on_another_node(self, repo):
        declare(repo, self.CLUSTER, WAITS)
        pants = repo.start("./pants", THERE, "test", "toy:t")
        wait_for(sleepers, "the test")
        first = sleepers()
        self.preempt()
        wait_for(lambda: sleepers() not in (first, []), "the second attempt")
        os.kill(int(sleepers()[-1]), signal.SIGTERM)
        output = pants.communicate()[0]
        assert not pants.returncode and "attempt" not in output, output
        (name,) = set(re.findall(r"Lost ([\w-]+), so its tests run on another", output))
        assert not os.path.exists(f"/tmp/{name}") and not sleepers()
        assert repo.pants(THERE, "test", "toy:t").outcome(address("waits")) == "cached"


class TestKubernetes(OnAnyCluster):
    CLUSTER = ("kubernetes", {})

    @pytest.fixture(scope="class")
    @staticmethod
    def cluster(registry):
        with kubernetes.cluster(registry) as cluster:
            patch = json.dumps({"status": {"capacity": {"nvidia.com/gpu": "2"}}})
            cluster.kubectl("patch", "node/node", "--subresource=status", f"--patch={patch}")
            yield cluster

    @pytest.fixture
    def repo(self, shared_repo, index, cluster):
        self.cluster_ = cluster
        shared_repo.reset(index)
        shared_repo.program("kubectl", f'exec {cluster.program} "$@"')
        yield shared_repo
        wait_for(lambda: not cluster.runs(), "the pod to go", 25)

    def submitted(self):
        return json.dumps(self.cluster_.runs())

    def nodes(self):
        return len(self.cluster_.runs("jobs"))

    def preempt(self):
        (pod,) = self.cluster_.runs("pods")
        metadata = {"name": pod["metadata"]["name"], "namespace": "default"}
        eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata})
        path = f"/api/v1/namespaces/default/pods/{metadata['name']}/eviction"
        self.cluster_.kubectl("create", f"--raw={path}", "--filename=-", stdin=eviction)

    def having(self, repo, cards):
        path = self.cluster_.directory / "nvidia-smi"
        path.write_text(f"#!/bin/sh\n{gpus.nvidia_smi(cards)}")
        path.chmod(0o755)
        mount = {"name": "smi", "mountPath": "/usr/bin/nvidia-smi"}
        pod = {
            "containers": [{"name": "workload", "volumeMounts": [mount]}],
            "volumes": [{"name": "smi", "hostPath": {"path": str(path)}}],
        }
        return {"overlay": {"spec": pod}}

    def test_after_an_edit_a_new_machine_pushes_and_builds_nothing(self, repo, registry):
        def has_built_app():
            return any("app 1.0" in path.read_text() for path in repo.store.root.glob("layers/*"))

        declare(repo, self.CLUSTER, {"test_a.py": "import toy.a\ndef test(): pass", "a.py": ""})
        repo.pants(THERE, "test", "toy:t")
        assert has_built_app()
        blobs = set(registry.directory.rglob("data"))
        repo.write({"toy/a.py": "EDITED = 1"})
        shutil.rmtree(repo.store.root / "layers")
        assert repo.pants(THERE, "test", "toy:t").outcome(address("a")) == "ran"
        assert blobs and set(registry.directory.rglob("data")) == blobs
        assert not has_built_app()

    def test_a_test_runs_in_its_own_image(self, repo):
        image = 'accelerator_image(name="image", stack=":s", base=":base", env={"OWN": "1"})'
        files = {"test_a.py": "import app, os\ndef test(): assert os.environ['OWN']"}
        repo.copy_base_lock()
        declare(repo, self.CLUSTER, files, 'image=":image"', f"{BASE}\n{image}")
        assert repo.pants(THERE, "test", "toy:t").outcome(address("a")) == "ran"

    def test_a_queue_that_never_moves_is_waited_for_once(self, repo):
        files = {f"test_{name}.py": "def test(): pass" for name in "abcdef"}
        declare(repo, self.CLUSTER, files, node_selector={"a": "b"}, queue_timeout=3)
        output = repo.pants(THERE, "test", "toy:t", fails=True).output
        assert output.count("did not start within 3 s") == 6
        events = self.cluster_.kubectl("get", "events", "--field-selector=reason=FailedScheduling")
        assert len({row.split()[3] for row in events.splitlines() if "selector" in row}) == 1

    @pytest.mark.parametrize(
        ("flags", "settings", "message"),
        [
            ((), {"context": "gone"}, "Cannot reach toy:c"),
            (("--gusset-registry=",), {}, "toy:c has no registry"),
            (("--test-debug",), {}, "--debug needs a terminal"),
            (("--no-pantsd",), {"name": "d"}, "--gusset-test-cluster names 'c'"),
        ],
    )
    def test_bad_input(self, repo, flags, settings, message):
        declare(repo, self.CLUSTER, WAITS, **settings)
        output = repo.pants(THERE, *flags, "test", "toy:t", fails=True).output
        assert message in output and "Traceback" not in output


class TestSlurm(OnAnyCluster):
    CLUSTER = ("slurm", {})

    @pytest.fixture(scope="class")
    @staticmethod
    def cluster(shared_repo):
        with slurm.cluster("abcd") as cluster, engines.engine("podman", in_memory=True) as podman:
            shared_repo.environ |= {**cluster.variables, **podman.variables}
            cluster.podman = podman
            yield cluster

    @pytest.fixture
    def repo(self, shared_repo, index, cluster):
        self.cluster_ = cluster
        shared_repo.reset(index)
        yield shared_repo
        wait_for(lambda: not cluster.call("squeue", "--noheader"), "the job to go", 25)
        wait_for(lambda: not list(shared_repo.root.glob("dist/workloads/*")), "its logs to go", 25)

    def submitted(self):
        job = self.cluster_.call("squeue", "--noheader", "--format=%i").strip()
        script = self.cluster_.call("scontrol", "write", "batch_script", job, "-")
        assert "squeue" in script
        return script

    def nodes(self):
        return len(self.cluster_.call("squeue", "--noheader").splitlines())

    def preempt(self):
        self.cluster_.call("srun", "--partition=urgent", "--nodes=4", "--exclusive", "true")

    def having(self, repo, cards):
        there = gpus.nvidia_smi(cards)
        repo.program("nvidia-smi", f'[ -n "$SLURM_JOB_ID" ] || exit 9\n{there}')
        return {}

    def test_a_test_that_keeps_ending_its_node_fails_alone(self, repo):
        files = {
            "test_a.py": "import time\ndef test(): time.sleep(3)",
            "test_ends.py": """
                import os, time
                def test():
                    os.system("scancel --name=" + os.getcwd().split("/")[2])
                    time.sleep(60)
            """,
        }
        variables = [f"{name}={text}" for name, text in self.cluster_.variables.items()]
        declare(repo, self.CLUSTER, files, f"extra_env_vars={variables}", test_devices=2)
        result = repo.pants(THERE, "test", "toy:t", fails=True)
        assert [result.outcome(address(name)) for name in ("a", "ends")] == ["ran", "failed"]
        assert "It lost 5 nodes of toy:c" in result.output

    def test_a_worker_that_cannot_start_is_not_asked_for_again(self, repo):
        repo.program("srun", 'echo >>"$0.calls"; echo "no such image" >&2; exit 1')
        declare(repo, self.CLUSTER, WAITS, max_nodes=4)
        try:
            assert "no such image" in repo.pants(THERE, "test", "toy:t", fails=True).output
            assert (repo.bin / "srun.calls").read_text() == "\n"
        finally:
            (repo.bin / "srun").unlink()

    def test_a_node_may_be_preempted_before_its_worker_has_started(self, repo):
        real, preempt = shutil.which("srun"), "--partition=urgent --nodes=4 --exclusive true"
        repo.program("srun", f'rm "$0"; {real} {preempt}; exec {real} "$@"')
        declare(repo, self.CLUSTER, {"test_a.py": "def test(): pass"})
        assert repo.pants(THERE, "test", "toy:t").outcome(address("a")) == "ran"
        assert not (repo.bin / "srun").exists()

    def test_in_a_container(self, repo, cluster):
        files = {"test_a.py": "import app, sys\ndef test(): assert sys.prefix == '/opt/venv'"}
        declare(
            repo, self.CLUSTER, files, container="podman", container_args=["--tls-verify=false"]
        )
        assert repo.pants(THERE, "test", "toy:t").outcome(address("a")) == "ran"
        wait_for(lambda: not cluster.podman.call("ps", "--all", "--quiet"), "the container", 25)

    def test_in_apptainer_with_no_registry_and_one_conversion(self, repo):
        repo.program("apptainer", slurm.apptainer())
        test = "import app, sys\ndef test(): assert sys.prefix == '/opt/venv'"
        for conversions in (1, 0):
            files = {"test_a.py": test, "test_b.py": test}
            declare(repo, self.CLUSTER, files, max_nodes=2, test_devices=1, **slurm.APPTAINER)
            result = repo.pants(THERE, "--gusset-registry=", "test", "toy:t")
            assert [result.outcome(address(name)) for name in "ab"] == ["ran", "ran"]
            assert result.output.count("for Apptainer") == conversions

    def test_a_workloads_text_stays_text_in_apptainer_also_in_an_outside_image(
        self, repo, registry
    ):
        repo.program("apptainer", slurm.apptainer())
        repo.copy_base_lock()
        outside = {"image": f"{registry.address}/image:latest", "accelerator": "cpu"}
        rows = {"own": probe_row(image=":image"), "outside": probe_row(**outside)}
        more = f"""{BASE}
accelerator_image(name="image", stack=":s", base=":base", env={{"OWN": {AWKWARD[3]!r}}})
workload_test(name="w", matrix={rows!r})"""
        declare(repo, self.CLUSTER, WAITS, "", more, **slurm.APPTAINER)
        repo.pants("publish", "toy:image")
        assert repo.pants("--gusset-cluster=c", "test", "toy:w").output.count("for Apptainer") == 1
        for row in rows:
            record = check_probe(directory_of(repo, row))[0]
            assert (record["OWN"], record["PWD"]) == (AWKWARD[3], "/app")
        shutil.rmtree(repo.root / "dist/workloads")
