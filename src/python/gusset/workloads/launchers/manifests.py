"""The Kubernetes objects of a run."""

import base64
import json
import os
from typing import Any

from gusset.model.workloads.workload import KubernetesCluster
from gusset.vendors.registry import DEVICE_VENDORS
from gusset.workloads.launchers.interface import IN_CONTAINERS, Job

Object = dict[str, Any]

RUN_LABEL = "gusset.build/run"
WORKLOAD, OUTPUTS = "workload", "outputs"  # The containers of a pod.
POD_INDEX = "batch.kubernetes.io/job-completion-index"
SLICE_INDEX = "jobset.sigs.k8s.io/job-index"
JOBSET_API = "jobset.x-k8s.io/v1alpha2"

_JOB = "n"  # The JobSet's one replicated job.
# If nothing is left to clean up after a run, the cluster does so itself.
_SECONDS_TO_COLLECT = 1800
_SECONDS_KEPT = 600
_SIDECAR_REQUESTS = {"cpu": "10m", "memory": "64Mi"}
# Keeps a pod, and with it the ranks' outputs, until the run is deleted.
_WAIT = "import signal, sys; signal.signal(signal.SIGTERM, lambda *_: sys.exit()); signal.pause()"


def first_job(jobset: str) -> str:
    return f"{jobset}-{_JOB}-0"


def objects(
    job: Job, cluster: KubernetesCluster, image: str, *, jobset: bool, masked: bool = False
) -> list[Object]:
    """Make the objects to submit. The last is the Job or JobSet itself."""
    shape = job.workload.shape
    labels = {RUN_LABEL: job.name, "app.kubernetes.io/managed-by": "gusset"}
    metadata: Object = {"name": job.name, "labels": labels}
    made: list[Object] = []
    if job.secrets:
        data = {
            name: "***" if masked else base64.b64encode(os.fsencode(value)).decode()
            for name, value in job.secrets.items()
        }
        made.append({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})

    replicas = shape.islands if shape.tpu else 1
    pods = shape.nodes // replicas
    first_pod = f"{first_job(job.name) if jobset else job.name}-0"
    pod = _pod(job, cluster, image, f"{first_pod}.{job.name}", pods if replicas > 1 else 0)
    template = _merged({"metadata": {"labels": labels}, "spec": pod}, json.loads(cluster.overlay))
    spec = {
        "completionMode": "Indexed",
        "completions": pods,
        "parallelism": pods,
        "backoffLimit": 0,
        "activeDeadlineSeconds": cluster.queue_timeout + job.deadline + _SECONDS_TO_COLLECT,
        "template": template,
    }
    queue = {"kueue.x-k8s.io/queue-name": cluster.queue} if cluster.queue else {}
    own: Object = {"name": job.name, "labels": {**labels, **queue}}
    top: Object = {"ttlSecondsAfterFinished": _SECONDS_KEPT, **({"suspend": True} if queue else {})}
    if not jobset and not job.only_holds:
        template["spec"]["subdomain"] = job.name
        service = {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": {RUN_LABEL: job.name},
        }
        made.append({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service})
    if not jobset:
        spec = {**top, **spec}
        return [*made, {"apiVersion": "batch/v1", "kind": "Job", "metadata": own, "spec": spec}]
    if shape.tpu:
        own["annotations"] = {
            "alpha.jobset.sigs.k8s.io/exclusive-topology": "cloud.google.com/gke-nodepool"
        }
    top |= {
        "network": {"enableDNSHostnames": True, "publishNotReadyAddresses": True},
        "failurePolicy": {"maxRestarts": 0},
        "replicatedJobs": [{"name": _JOB, "replicas": replicas, "template": {"spec": spec}}],
    }
    return [*made, {"apiVersion": JOBSET_API, "kind": "JobSet", "metadata": own, "spec": top}]


def _pod(
    job: Job, cluster: KubernetesCluster, image: str, coordinator: str, hosts_per_slice: int
) -> Object:
    workload, shape = job.workload, job.workload.shape
    node = {"GUSSET_NODE": 1}
    env: list[Object] = [
        {"name": name, "value": _literal(value)}
        for name, value in {"GUSSET_COORDINATOR": coordinator, **job.variables()}.items()
    ]
    env.append(_from_annotation("GUSSET_NODE", POD_INDEX))
    if hosts_per_slice:
        env.append(_from_annotation("GUSSET_SLICE", SLICE_INDEX))
        node["GUSSET_SLICE"] = hosts_per_slice
    for name in job.secrets:
        env.append({"name": name, "valueFrom": {"secretKeyRef": {"name": job.name, "key": name}}})

    limits, tolerations, selector = {}, [], dict(cluster.node_selector)
    if resource := job.vendor.pod_resource:
        limits[resource] = str(shape.devices)
        tolerations.append({"key": resource, "operator": "Exists", "effect": "NoSchedule"})
    if workload.host_memory_gb:
        limits["memory"] = f"{workload.host_memory_gb}G"
    if tpu := shape.tpu:
        selector["cloud.google.com/gke-tpu-accelerator"] = tpu.label
        selector["cloud.google.com/gke-tpu-topology"] = tpu.topology
    outputs = {"name": OUTPUTS, "mountPath": IN_CONTAINERS}
    pod: Object = {
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 5,
        "serviceAccountName": cluster.service_account,
        "imagePullSecrets": [{"name": name} for name in cluster.pull_secrets],
        "nodeSelector": selector,
        "tolerations": tolerations,
        "hostNetwork": cluster.host_network,
        "dnsPolicy": "ClusterFirstWithHostNet" if cluster.host_network else None,
        "containers": [
            {
                "name": WORKLOAD,
                "image": image,
                "command": list(map(_literal, job.agent(IN_CONTAINERS, node))),
                "env": env,
                "resources": {"limits": limits},
                "volumeMounts": [outputs, {"name": "shm", "mountPath": "/dev/shm"}],
            },
            {
                "name": OUTPUTS,
                "image": image,
                "command": ["python3", "-c", _WAIT],
                "env": [
                    {"name": name, "value": value}
                    for vendor in DEVICE_VENDORS
                    for name, value in vendor.container_hiding_variables.items()
                ],
                # Kueue admits no pod that asks for what its queue lacks, and a ResourceQuota none
                # that asks for nothing.
                **({} if cluster.queue else {"resources": {"requests": _SIDECAR_REQUESTS}}),
                "volumeMounts": [outputs],
            },
        ],
        "volumes": [
            {"name": OUTPUTS, "emptyDir": {}},
            {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": f"{workload.shm_gb}Gi"}},
        ],
    }
    if job.only_holds:  # So that the pod ends, and frees its devices, with its ranks.
        del pod["containers"][1]
    return {key: value for key, value in pod.items() if value}


def _literal(text: str) -> str:
    """Escape a command or variable, in which Kubernetes expands $(NAME) and turns $$ into $."""
    return text.replace("$", "$$")


def _from_annotation(name: str, annotation: str) -> Object:
    path = f"metadata.annotations['{annotation}']"
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def _merged(base: Any, overlay: Any) -> Any:
    """Apply an overlay. Maps merge, null deletes, lists of maps merge by `name`, others replace."""
    if isinstance(base, dict) and isinstance(overlay, dict):
        both = {**base, **{key: _merged(base.get(key), value) for key, value in overlay.items()}}
        return {key: value for key, value in both.items() if value is not None}
    are_lists = isinstance(base, list) and isinstance(overlay, list)
    if not are_lists or not all(isinstance(item, dict) for item in (*base, *overlay)):
        return overlay
    named = {item["name"]: item for item in overlay if "name" in item}
    kept = [_merged(item, named.get(item.get("name"), {})) for item in base]
    known = {item["name"] for item in base if "name" in item}
    return kept + [item for item in overlay if item.get("name") not in known]
