"""Whether a machine or a cluster can run a test, and on which of its devices."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass, replace

from gusset.errors import GussetError
from gusset.model.hardware import Device, Hardware, Inventory, Need
from gusset.model.platforms import version_tuple
from gusset.model.workloads.workload import Cluster, KubernetesCluster, SlurmCluster
from gusset.vendors.cpu import CPU
from gusset.vendors.registry import KINDS, vendor_of


@dataclass(frozen=True)
class Placement:
    need: Need
    hardware: Hardware | None = None  # Of the devices that a test runs on.
    shortfall: str | None = None  # Why the test is not run, as in "needs 8 GPUs, but ...".
    problem: str | None = None  # Why it fails without being run.
    cluster: KubernetesCluster | SlurmCluster | None = (
        None  # If a test, not a workload, goes there.
    )


def on_this_machine(need: Need, inventory: Inventory, declared_by: str) -> Placement:
    if vendor_of(need) is CPU:
        return Placement(need)
    if not (devices := candidates(need, inventory)):
        return Placement(need, shortfall=_shortfall(need, inventory))
    problem = vendor_of(need).problem(need, devices[0])
    message = f"{declared_by}: {problem.cause}. {problem.fix}." if problem else None
    return Placement(need, devices[0].hardware, problem=message)


def for_a_program(name: str, need: Need, inventory: Inventory, stack: str) -> Placement:
    placed = on_this_machine(need, inventory, stack)
    if placed.shortfall:
        raise GussetError(
            f"{name} {placed.shortfall}.\n"
            "Ask for fewer with --gusset-devices; 0 runs it on the CPU."
        )
    if placed.problem:
        raise GussetError(placed.problem)
    return placed


def nodes_on_this_machine(
    need: Need, nodes: int, node_memory_gb: int, inventory: Inventory, declared_by: str
) -> Placement:
    """Place all the nodes of a workload here. `need` is that of all of them together."""
    vendor = vendor_of(need)
    if nodes > 1 and vendor is not CPU and not vendor.is_divisible:
        hosts = f"{nodes} {vendor.kind.upper()} hosts"
        return Placement(need, shortfall=f"needs {hosts}; --gusset-cluster runs it on a cluster")
    placement, wanted = on_this_machine(need, inventory, declared_by), nodes * node_memory_gb
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    if wanted > memory and not placement.shortfall:
        reason = f"needs {wanted} GB of memory, but this machine has {memory:.0f}"
        return Placement(need, shortfall=reason)
    return placement


def on_a_node(need: Need, inventory: Inventory, cluster: Cluster) -> Placement:
    """Place a test on what a cluster's node was found to have."""
    found = on_this_machine(need, inventory, cluster.address)
    shortfall, problem = (
        text and text.replace("this machine", f"a node of {cluster.address}")
        for text in (found.shortfall, found.problem)
    )
    return replace(found, shortfall=shortfall, problem=problem)


def on_a_cluster(need: Need, address: str, its_kind: str) -> Placement:
    if (kind := vendor_of(need).kind) in (CPU.kind, its_kind):
        return Placement(need)
    return Placement(
        need, shortfall=f"needs {kind.upper()}s, but {address} has {its_kind.upper()}s"
    )


def here_or_on(cluster: KubernetesCluster | SlurmCluster, here: Placement) -> Placement:
    """Send a test to a cluster of its kind, if this machine lacks its devices or it needs none."""
    kind = vendor_of(here.need).kind
    if kind == cluster.kind and (here.shortfall or kind == CPU.kind):
        return Placement(here.need, Hardware(cluster.hardware), cluster=cluster)
    if here.shortfall:
        reason = f"{here.shortfall}, and {cluster.address} has {cluster.kind.upper()}s"
        return Placement(here.need, shortfall=reason)
    return here


def candidates(need: Need, inventory: Inventory) -> list[Device]:
    """The devices that a test may lease from, or none if there are too few.

    They are all alike, since the cache is asked before one is leased. Of several models that would
    do, the most numerous is taken, and then the smallest.
    """
    vendor = vendor_of(need)
    least = need.min_compute_capability if vendor.has_compute_capability else ""
    models: dict[Hardware, list[Device]] = {}
    for device in inventory.of_kind(vendor.kind):
        if (
            device.memory_gb >= need.min_memory_gb
            and version_tuple(device.compute_capability or "0") >= version_tuple(least or "0")
            and not (device.partition and need.count > 1)
        ):
            models.setdefault(device.hardware, []).append(device)
    enough = [alike for alike in models.values() if len(alike) >= need.count]
    return min(
        [alike for alike in enough if not vendor.problem(need, alike[0])] or enough,
        key=lambda alike: (-len(alike), alike[0].memory_gb, str(alike[0].hardware)),
        default=[],
    )


def _shortfall(need: Need, inventory: Inventory) -> str:
    vendor = vendor_of(need)
    wanted = f"{need.count} {vendor.device_name}{'s' if need.count > 1 else ''}"
    limits = [f"{need.min_memory_gb:g} GB"] if need.min_memory_gb else []
    if need.min_compute_capability and vendor.has_compute_capability:
        limits.append(f"compute capability {need.min_compute_capability}")
    if limits:
        wanted += f" with at least {' and '.join(limits)}"
    found = Counter(map(describe, inventory.of_kind(vendor.kind)))
    has = ", ".join(f"{count} x {model}" for model, count in found.items())
    reasons = [f"this machine has {has}"] if found else []
    reasons += [each.reason for each in inventory.absences if each.kind == vendor.kind]
    if 1 < need.count <= sum(found.values()):
        reasons.append("a test gets devices of one model, or one MIG instance")
    return f"needs {wanted}, but {'; '.join(reasons) or 'this machine has none'}"


def describe(device: Device) -> str:
    details = [f"{device.memory_gb:.0f} GB" if device.memory_gb else "memory unknown"]
    if KINDS[device.kind].has_compute_capability:
        details.append(f"compute capability {device.compute_capability or 'unknown'}")
    return f"{device.model} ({', '.join(details)})"
