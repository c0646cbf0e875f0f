"""What the states of a run's Kubernetes objects mean."""

import re
from collections.abc import Sequence

from gusset.workloads.launchers.interface import RunStatus
from gusset.workloads.launchers.manifests import POD_INDEX, SLICE_INDEX, WORKLOAD, Object

_CANNOT_START = ("InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError")
_CANNOT_PULL = ("ErrImagePull", "ImagePullBackOff")
# Any other failure to pull may pass. The pod's state keeps showing it for as long as a retry takes.
_REFUSED = re.compile(
    r"(?i)not found|(manifest|name) unknown|unauthorized|denied|forbidden|no basic auth"
    r"|authorization failed|no match for platform|HTTP response to HTTPS"
)


class PodTracker:
    def __init__(self, nodes: int, hosts_per_slice: int) -> None:
        self.pods: dict[int, Object] = {}  # By node, as last seen.
        self._nodes, self._hosts_per_slice = nodes, hosts_per_slice
        self.waiting: Object | None = None  # The run or pod that has yet to start.

    def status(self, items: Sequence[Object]) -> RunStatus:
        """Work out the run's state from `items`, which are its Job or JobSet and its pods."""
        run = next((item for item in items if item["kind"] != "Pod"), None)
        pods = [item for item in items if item["kind"] == "Pod"]
        for pod in pods:
            node = self._node_of(pod)
            if self.pods.get(node, pod)["metadata"]["uid"] == pod["metadata"]["uid"]:
                self.pods[node] = pod
        present = {pod["metadata"]["uid"] for pod in pods}
        failures = [
            self._pod_failure(node, pod, present) for node, pod in sorted(self.pods.items())
        ]
        ended = {
            node: end for node, pod in self.pods.items() if (end := state(pod).get("terminated"))
        }
        # Within one second, a node that a signal killed comes before those that exited.
        order = sorted(
            ended,
            key=lambda node: (ended[node].get("finishedAt") or "", ended[node]["exitCode"] < 128),
        )
        exits = {node: ended[node]["exitCode"] for node in order}
        done = len(exits) == self._nodes and not any(exits.values())
        if not any(exits.values()) and not done:
            failures.append(_run_failure(run))
        is_evicted = bool(run and run["spec"].get("suspend") and self.pods and not done)
        if is_evicted:
            failures.insert(0, "Its queue took its nodes back. Run it again.")
        failure = next(filter(None, failures), None)
        is_preempted = is_evicted or any(map(_disruptions, self.pods.values()))
        return RunStatus(self._queued(run), exits, failure, done and not failure, is_preempted)

    def _node_of(self, pod: Object) -> int:
        notes = pod["metadata"].get("annotations", {})
        return int(notes.get(SLICE_INDEX, 0)) * self._hosts_per_slice + int(notes.get(POD_INDEX, 0))

    def _pod_failure(self, node: int, pod: Object, present: set[str]) -> str | None:
        metadata, status = pod["metadata"], pod.get("status", {})
        who = f"The pod {metadata['name']} of node {node}"
        if metadata["uid"] not in present or "deletionTimestamp" in metadata:
            return f"{who} was deleted{''.join(f': {cause}' for cause in _disruptions(pod))}."
        if status.get("phase") == "Failed" and "reason" in status:
            return f"{who} failed: {status['reason']}: {status.get('message', '')}"
        helpers = status.get("initContainerStatuses", [])
        for container in (*helpers, *status.get("containerStatuses", ())):
            now = container.get("state", {})
            detail = now.get("waiting") or now.get("terminated") or {}
            reason, message = detail.get("reason", ""), detail.get("message", "")
            if reason in _CANNOT_PULL and _REFUSED.search(message):
                return (
                    f"{who} cannot pull {container['image']}: {message}\nCheck the image's name, "
                    "and the cluster's `pull_secrets`."
                )
            if reason == "OOMKilled":
                return f"{who} ran out of memory. Raise the workload's `host_memory_gb`."
            if reason in (*_CANNOT_START, "StartError", "CreateContainerError"):
                return f"{who} cannot start {container['name']}: {reason}: {message}"
            if (code := detail.get("exitCode")) and container["name"] != WORKLOAD:
                return f"{who} lost its container {container['name']}, with exit code {code}."
        return None

    def _queued(self, run: Object | None) -> str | None:
        self.waiting = run
        if run and run["spec"].get("suspend"):
            return "it is suspended until its queue admits it"
        if (count := len(self.pods)) < self._nodes:
            return f"{count} of its {self._nodes} pods exist"
        for node, pod in sorted(self.pods.items()):
            if not has_started(pod):
                self.waiting = pod
                conditions = pod.get("status", {}).get("conditions", ())
                unmet = (condition for condition in conditions if condition["status"] != "True")
                waiting: Object = state(pod).get("waiting") or next(unmet, {})
                reason = waiting.get("message") or waiting.get("reason", "Pending")
                return f"node {node} has not started: {reason}"
        return None


def state(pod: Object) -> Object:
    containers = pod.get("status", {}).get("containerStatuses", ())
    return next((item.get("state", {}) for item in containers if item["name"] == WORKLOAD), {})


def has_started(pod: Object) -> bool:
    return not state(pod).keys().isdisjoint(("running", "terminated"))


def _disruptions(pod: Object) -> list[str]:
    conditions = pod.get("status", {}).get("conditions", ())
    return [each.get("message", "") for each in conditions if each["type"] == "DisruptionTarget"]


def _run_failure(run: Object | None) -> str | None:
    if not run or "deletionTimestamp" in run["metadata"]:
        return "Somebody deleted the run from the cluster."
    status = run.get("status", {})
    conditions = {c["type"]: c for c in status.get("conditions", ()) if c["status"] == "True"}
    if "Failed" in conditions or status.get("terminalState") == "Failed":
        cause = conditions.get("Failed", {})
        return f"The {run['kind']} failed: {cause.get('reason', '')}: {cause.get('message', '')}"
    if "Complete" in conditions or status.get("terminalState") == "Completed":
        return f"The {run['kind']} claims to be complete, but not every node was seen to end."
    return None
