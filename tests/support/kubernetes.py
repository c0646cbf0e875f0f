"""A one-node Kubernetes with a real kubelet, pod network and DNS, in namespaces of its own."""

import json
import os
import shlex
import subprocess
import tarfile
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from gusset.files import sha256_of
from gusset.model import codec
from gusset.model.stacks.pins import Interpreter
from gusset.store.install.interpreters import link_conda
from tests.support.stores import OUTER, outer_context
from tests.support.tools import require, unavailable, wait_for

HERE = Path(__file__).absolute().parent
PAUSE = (
    "#include <signal.h>\n#include <unistd.h>\nint main() { signal(15, _exit); for (;;) pause(); }"
)


class Cluster:
    def __init__(self, directory):
        self.directory = directory
        self.program = directory / "kubectl"  # It enters the cluster's network first.

    def kubectl(self, *arguments, stdin="", check=True):
        done = subprocess.run(
            [self.program, *arguments], input=stdin, capture_output=True, text=True
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def runs(self, kinds="jobs,pods,secrets,services"):
        listing = self.kubectl("get", kinds, "--selector=gusset.build/run", "--output=json")
        return json.loads(listing)["items"]


def _programs():
    pins = codec.loads(Interpreter, (HERE / "kubernetes-programs.json").read_text())

    def make(path):
        link_conda(outer_context(), "Kubernetes", pins.packages, path, "/")

    return OUTER.ensure("programs", pins.key, make) / "bin"


@contextmanager
def cluster(registry):
    """Inside, a second server on the same port and files stands in for the registry."""
    for program in (
        "containerd",
        "ctr",
        "gcc",
        "ip",
        "openssl",
        "runc",
        "unshare",
        "/usr/lib/cni/bridge",
    ):
        require(program)
    if os.geteuid():
        unavailable("starting a kubelet needs root")
    programs = _programs()
    # Not under pytest's directory, whose path is too long for a socket.
    with tempfile.TemporaryDirectory(
        prefix="kube-", dir="/tmp", ignore_cleanup_errors=True
    ) as name:
        directory = Path(name)
        _configure(directory)
        (directory / "registry.json").write_text((registry.directory / "config.yml").read_text())
        environ = {
            "PATH": f"{programs}:{os.environ['PATH']}:/usr/sbin:/sbin",
            "HOME": name,
            "KUBECONFIG": f"{name}/kubeconfig",
        }
        namespaces = ["--net", "--mount", "--uts", "--pid", "--mount-proc", "--kill-child"]
        node = subprocess.Popen(
            ["unshare", *namespaces, "sh", HERE / "kubernetes-node.sh"], cwd=name, env=environ
        )
        try:
            enter = ["nsenter", f"--target={node.pid}", "--net"]
            made = Cluster(directory)
            kubectl = [
                *enter,
                str(programs / "kubectl"),
                f"--kubeconfig={name}/kubeconfig",
                f"--cache-dir={name}/cache",
            ]
            made.program.write_text(f'#!/bin/sh\nexec {shlex.join(kubectl)} "$@"\n')
            made.program.chmod(0o755)
            wait_for(lambda: (directory / "containerd.sock").exists() or node.poll(), "containerd")
            assert node.poll() is None
            ctr = ["ctr", f"--address={name}/containerd.sock", "--namespace=k8s.io"]
            subprocess.run(
                [*ctr, "images", "import", "pause.tar"],
                cwd=name,
                env=environ,
                check=True,
                capture_output=True,
            )
            wait_for(lambda: " Ready" in made.kubectl("get", "nodes", check=False), "the node")
            wait_for(lambda: made.kubectl("get", "serviceaccount/default", check=False), "accounts")
            yield made
        finally:
            node.kill()
            node.wait()
            time.sleep(1)


def _configure(directory):
    def run(command, **options):
        subprocess.run(
            command.split(), cwd=directory, check=True, capture_output=True, text=True, **options
        )

    # One certificate serves every role.
    run(
        "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /O=system:masters/CN=test "
        "-addext subjectAltName=IP:127.0.0.1,IP:10.88.0.1 -keyout key.pem -out cert.pem"
    )
    certificate, key = f"{directory}/cert.pem", f"{directory}/key.pem"
    server = {"server": "https://127.0.0.1:6443", "certificate-authority": certificate}
    files = {
        "kubeconfig": {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [
                {"name": "test", "user": {"client-certificate": certificate, "client-key": key}}
            ],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        },
        "kubelet.json": {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": f"unix://{directory}/containerd.sock",
            "authentication": {"x509": {"clientCAFile": certificate}},
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupDriver": "cgroupfs",
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "failSwapOn": False,
            "oomScoreAdj": 0,
            "makeIPTablesUtilChains": False,
            "protectKernelDefaults": True,
            "evictionHard": {"memory.available": "1Mi"},
            "imageGCHighThresholdPercent": 100,
            "resolvConf": "",
            "clusterDNS": ["10.88.0.1"],
            "clusterDomain": "cluster.local",
        },
        "cni/bridge.conf": {
            "cniVersion": "0.4.0",
            "name": "pods",
            "type": "bridge",
            "bridge": "cni0",
            "ipam": {"type": "host-local", "subnet": "10.88.0.0/16"},
        },
        "config.json": {
            "architecture": "amd64",
            "os": "linux",
            "config": {"Entrypoint": ["/pause"]},
        },
        "manifest.json": [
            {"Config": "config.json", "RepoTags": ["localhost/pause:1"], "Layers": ["layer.tar"]}
        ],
    }
    run("gcc -static -xc -o pause -", input=PAUSE)
    with tarfile.open(directory / "layer.tar", "w") as layer:
        layer.add(directory / "pause", "pause")
    diff_id = f"sha256:{sha256_of(directory / 'layer.tar')}"
    files["config.json"]["rootfs"] = {"type": "layers", "diff_ids": [diff_id]}
    (directory / "cni").mkdir()
    for name, content in files.items():
        (directory / name).write_text(json.dumps(content))
    run("tar cf pause.tar manifest.json config.json layer.tar")
    (directory / "Corefile").write_text(
        ". {\n kubernetes cluster.local {\n kubeconfig kubeconfig test\n }\n}\n"
    )
    (directory / "containerd.toml").write_text(
        f'version = 2\nroot = "{directory}/content"\nstate = "/run/containerd"\n'
        'disabled_plugins = ["io.containerd.internal.v1.opt"]\n'
        f'[grpc]\naddress = "{directory}/containerd.sock"\n'
        '[plugins."io.containerd.grpc.v1.cri"]\nsandbox_image = "localhost/pause:1"\n'
        "restrict_oom_score_adj = true\ndisable_apparmor = true\n"
        f'cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{directory}/cni" }}\n'
    )
