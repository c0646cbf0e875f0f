"""The Kubernetes objects of a run."""

from __future__ import annotations

import base64
import json
import os
from typing import Any

from gusset.workloads.launchers.interface import IN_CONTAINERS, Job
from gusset.workloads.spec import Cluster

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
# Keeps a pod, and with it the ranks' outputs, until the run is deleted.
_WAIT = "import signal, sys; signal.signal(signal.SIGTERM, lambda *_: sys.exit()); signal.pause()"


def objects(
    job: Job, cluster: Cluster, image: str, *, jobset: bool, masked: bool = False
) -> list[Object]:
    """The last one is the run itself."""
    (settings,), shape = cluster.kubernetes, job.workload.shape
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
    first_pod = f"{job.name}-{_JOB}-0-0" if jobset else f"{job.name}-0"
    pod = _pod(job, cluster, image, f"{first_pod}.{job.name}", pods if replicas > 1 else 0)
    template = merged({"metadata": {"labels": labels}, "spec": pod}, json.loads(settings.overlay))
    spec = {
        "completionMode": "Indexed",
        "completions": pods,
        "parallelism": pods,
        "backoffLimit": 0,
        "activeDeadlineSeconds": cluster.queue_timeout + job.deadline + _SECONDS_TO_COLLECT,
        "template": template,
    }
    queue = {"kueue.x-k8s.io/queue-name": settings.queue} if settings.queue else {}
    own: Object = {"name": job.name, "labels": {**labels, **queue}}
    top: Object = {"ttlSecondsAfterFinished": _SECONDS_KEPT, **({"suspend": True} if queue else {})}
    if not jobset:
        template["spec"]["subdomain"] = job.name
        service = {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": {RUN_LABEL: job.name},
        }
        return [
            *made,
            {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
            {"apiVersion": "batch/v1", "kind": "Job", "metadata": own, "spec": {**top, **spec}},
        ]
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


def _pod(job: Job, cluster: Cluster, image: str, coordinator: str, hosts_per_slice: int) -> Object:
    (settings,), workload, shape = cluster.kubernetes, job.workload, job.workload.shape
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

    limits, tolerations, selector = {}, [], dict(settings.node_selector)
    if resource := {"gpu": "nvidia.com/gpu", "tpu": "google.com/tpu"}.get(shape.kind):
        limits[resource] = str(shape.devices)
        tolerations.append({"key": resource, "operator": "Exists", "effect": "NoSchedule"})
    if workload.host_memory_gb:
        limits["memory"] = f"{workload.host_memory_gb}G"
    for tpu in shape.tpu:
        selector["cloud.google.com/gke-tpu-accelerator"] = tpu.label
        selector["cloud.google.com/gke-tpu-topology"] = tpu.topology
    outputs = {"name": OUTPUTS, "mountPath": IN_CONTAINERS}
    pod = {
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 5,
        "serviceAccountName": settings.service_account,
        "imagePullSecrets": [{"name": name} for name in settings.pull_secrets],
        "nodeSelector": selector,
        "tolerations": tolerations,
        "hostNetwork": settings.host_network,
        "dnsPolicy": "ClusterFirstWithHostNet" * settings.host_network,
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
                "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],
                "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
                "volumeMounts": [outputs],
            },
        ],
        "volumes": [
            {"name": OUTPUTS, "emptyDir": {}},
            {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": f"{workload.shm_gb}Gi"}},
        ],
    }
    return {key: value for key, value in pod.items() if value}


def _literal(text: str) -> str:
    """Kubernetes expands $(NAME) in commands and variables, and turns $$ into $."""
    return text.replace("$", "$$")


def _from_annotation(name: str, annotation: str) -> Object:
    path = f"metadata.annotations['{annotation}']"
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def merged(base: Any, overlay: Any) -> Any:
    """Maps merge, and null deletes. Lists of maps merge by `name`, and other lists are replaced."""
    if isinstance(base, dict) and isinstance(overlay, dict):
        both = {**base, **{key: merged(base.get(key), value) for key, value in overlay.items()}}
        return {key: value for key, value in both.items() if value is not None}
    if not (isinstance(base, list) and isinstance(overlay, list)) or not all(
        isinstance(item, dict) for item in (*base, *overlay)
    ):
        return overlay
    named = {item["name"]: item for item in overlay if "name" in item}
    kept = [merged(item, named.get(item.get("name"), {})) for item in base]
    known = {item["name"] for item in base if "name" in item}
    return kept + [item for item in overlay if item.get("name") not in known]
