"""Asking a Kubernetes cluster why a run has not started."""

import json
from collections.abc import Callable, Iterator

from gusset.workloads.launchers.interface import ClientError
from gusset.workloads.launchers.manifests import Object, first_job

_SLOW_STEPS = ("Pulling", "TriggeredScaleUp")


def explanation(waiting: Object, kubectl: Callable[..., str]) -> str:
    """Return Kueue's, a controller's or the kubelet's words, or none if they cannot be read."""

    def get(*arguments: str) -> list[Object]:
        return list(json.loads(kubectl("get", *arguments, "--output=json"))["items"])

    name, uid = waiting["metadata"]["name"], waiting["metadata"]["uid"]
    try:
        if waiting["spec"].get("suspend"):
            found = get("workloads.kueue.x-k8s.io", f"--selector=kueue.x-k8s.io/job-uid={uid}")
            reasons = (reason for workload in found for reason in _not_admitted(workload))
            if said := "; ".join(dict.fromkeys(reasons)):
                return f"Kueue: {said}"
        # A JobSet's pods are made, or refused, by its Jobs.
        for subject in [first_job(name), name] if waiting["kind"] == "JobSet" else [name]:
            events = get("events", f"--field-selector=involvedObject.name={subject}")
            telling = [e for e in events if e["type"] == "Warning" or e["reason"] in _SLOW_STEPS]
            if telling:
                last = max(telling, key=lambda e: e.get("lastTimestamp") or e["eventTime"] or "")
                return f"{last['reason']}: {last['message']}"
    except ClientError:  # Kueue is not installed, or the user may not list these.
        pass
    return ""


def _not_admitted(workload: Object) -> Iterator[str]:
    status = workload.get("status", {})
    for condition in status.get("conditions", ()):
        if (condition["type"], condition["status"]) in (
            ("QuotaReserved", "False"),
            ("Evicted", "True"),
        ):
            yield condition["message"]
    for check in status.get("admissionChecks", ()):
        if check["state"] != "Ready":
            yield f"the check {check['name']} is {check['state']}: {check.get('message', '')}"
