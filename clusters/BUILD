# Examples to edit. An API server has accepted their manifests, but none has run in a cloud.

kubernetes_cluster(
    name="eks",
    context="eks",
    accelerator="gpu",
    hardware="H100 EFA",
    fast_network=True,
    registry="registry.example.com/ml",
    api="jobset",
    queue="gpu-queue",
    service_account="training",
    pull_secrets=["registry"],
    node_selector={"node.kubernetes.io/instance-type": "p5.48xlarge"},
    host_network=True,
    # The image must have libfabric and the aws-ofi-nccl plugin, as NVIDIA's JAX images do.
    overlay={
        "spec": {
            "containers": [
                {
                    "name": "workload",
                    "env": [{"name": "FI_PROVIDER", "value": "efa"}],
                    "resources": {"limits": {"vpc.amazonaws.com/efa": "32"}},
                }
            ]
        }
    },
)

NVIDIA = {"name": "nvidia", "mountPath": "/usr/local/nvidia"}
LIBRARIES = {"name": "LD_LIBRARY_PATH", "value": "/usr/local/nvidia/lib64"}

kubernetes_cluster(
    name="gke-gpu",
    context="gke-gpu",
    accelerator="gpu",
    hardware="H100 TCPXO",
    fast_network=True,
    registry="registry.example.com/ml",
    api="jobset",
    queue="multislice-queue",
    node_selector={"cloud.google.com/gke-accelerator": "nvidia-h100-mega-80gb"},
    host_network=True,
    # A3 Mega nodes need Google's network daemon beside each workload. Take its image, its command
    # and NCCL's variables from GKE's manual for your node version.
    overlay={
        "spec": {
            "initContainers": [
                {
                    "name": "tcpxo-daemon",
                    "image": "registry.example.com/gpudirect-tcpxo/daemon:version",
                    "restartPolicy": "Always",
                    "securityContext": {"privileged": True},
                    "env": [LIBRARIES],
                    "volumeMounts": [
                        NVIDIA,
                        {"name": "sys", "mountPath": "/hostsysfs"},
                        {"name": "proc-sys", "mountPath": "/hostprocsysfs"},
                    ],
                }
            ],
            "containers": [{"name": "workload", "env": [LIBRARIES]}],
            "volumes": [
                {"name": "nvidia", "hostPath": {"path": "/home/kubernetes/bin/nvidia"}},
                {"name": "sys", "hostPath": {"path": "/sys"}},
                {"name": "proc-sys", "hostPath": {"path": "/proc/sys"}},
            ],
        }
    },
)

kubernetes_cluster(
    name="gke-tpu",
    context="gke-tpu",
    accelerator="tpu",
    hardware="TPU",
    registry="registry.example.com/ml",
    api="jobset",
    queue="multislice-queue",
    host_network=True,
)

slurm_cluster(
    name="slurm",
    accelerator="gpu",
    hardware="H100 InfiniBand",
    fast_network=True,
    registry="registry.example.com/ml",
    container="pyxis",
    sbatch_args=["--partition=h100", "--exclusive"],
)

files(name="examples", sources=["BUILD"])
