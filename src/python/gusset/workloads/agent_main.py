"""Starts the ranks of one node. Usage: python3 -c THIS_TEXT SETTINGS_AS_JSON COMMAND...

It runs on any image's own Python, so it imports nothing of Gusset. It exits as the first rank to
fail did.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from typing import IO, Any

GRACE_SECONDS = 1
printing = threading.Lock()


def address_of(host: str) -> str:
    """A pod's name resolves only some seconds after the pod has started."""
    waited = 0
    while True:
        try:
            return socket.gethostbyname(host)
        except OSError as error:
            if waited >= 120:
                sys.exit(f"gusset: cannot resolve the first node's name, {host}: {error}")
        time.sleep(1)
        waited += 1


def rank_variables(settings: dict[str, Any], node: int, local: int, ip: str) -> dict[str, str]:
    nodes, devices, per_node = settings["nodes"], settings["devices"], settings["ranks_per_node"]
    jax_port, torch_port = settings["ports"]
    rank = node * per_node + local
    own_gpus = [local] if per_node > 1 else range(devices)
    groups = {
        "NNODES PET_NNODES CROSS_SIZE": nodes,
        "NODE_RANK PET_NODE_RANK GROUP_RANK CROSS_RANK": node,
        "GPUS_PER_NODE PET_NPROC_PER_NODE": devices,
        "WORLD_SIZE JAX_NUM_PROCESSES": nodes * per_node,
        "RANK JAX_PROCESS_ID": rank,
        "LOCAL_WORLD_SIZE LOCAL_SIZE": per_node,
        "LOCAL_RANK": local,
        # Without it, JAX under Slurm would take one GPU on each node.
        "JAX_LOCAL_DEVICE_IDS" * settings["gpus"]: ",".join(map(str, own_gpus)),
        "MASTER_ADDR PET_MASTER_ADDR JAX_COORDINATOR_IP": ip,
        "MASTER_PORT PET_MASTER_PORT": torch_port,
        "JAX_COORDINATOR_PORT": jax_port,
        "JAX_COORDINATOR_ADDRESS": f"{ip}:{jax_port}",
        "GUSSET_OUTPUT": os.path.join(settings["directory"], f"rank-{rank}"),
    }
    return {name: str(value) for names, value in groups.items() for name in names.split()}


def start(settings: dict[str, Any], command: list[str], own: dict[str, str]) -> Any:
    def fill(text: str) -> str:
        """By the same rules as `filled_in`, which has dealt with all other names."""
        known = {"rank": "RANK", "node_rank": "NODE_RANK", "output": "GUSSET_OUTPUT"}
        pattern = r"\{(\{(?:rank|node_rank|output)\})\}|(?<!\$)\{(rank|node_rank|output)\}"
        return re.sub(pattern, lambda match: match[1] or own[known[match[2]]], text)

    os.makedirs(own["GUSSET_OUTPUT"], exist_ok=True)
    declared = {name: fill(os.environ.get(name, "")) for name in settings["declared"]}
    command = [fill(word) for word in command]
    if command[0] == "python":  # Some images have only python3.
        command[0] = sys.executable
    try:
        return subprocess.Popen(
            command,
            env={**os.environ, **own, **declared},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE if settings["ranks_per_node"] > 1 else None,
            stderr=subprocess.STDOUT,
        )
    except OSError as error:
        print(f"gusset: cannot run {command[0]}: {error.strerror}", flush=True)
        sys.exit(127)


def say(line: bytes) -> None:
    with printing:
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()


def relay(rank: int, stream: IO[bytes]) -> None:
    prefix, rest = b"%d|" % rank, b""
    for chunk in iter(lambda: os.read(stream.fileno(), 1 << 16), b""):
        lines, newline, rest = (rest + chunk).rpartition(b"\n")
        if not newline and len(rest) > 1 << 19:
            end = rest.rfind(b"\r") + 1 or len(rest)
            lines, newline, rest = rest[:end], b"\n", rest[end:]
        if newline:
            say(prefix + lines.replace(b"\n", b"\n" + prefix) + b"\n")
    if rest:
        say(prefix + rest + b"\n")


def kill_the_rest(ranks: Iterable[Any], marker: str) -> None:
    """Also what the ranks left behind, which a Slurm without cgroups loses track of."""
    for rank in ranks:
        rank.kill()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
            if f"GUSSET_AGENT={marker}".encode() in file.read():
                os.kill(int(pid), signal.SIGKILL)


def main(settings: dict[str, Any], command: list[str]) -> None:
    node = sum(int(os.environ[name]) * weight for name, weight in settings["node"])
    ip = address_of(os.environ["GUSSET_COORDINATOR"]) if settings["nodes"] > 1 else "127.0.0.1"
    # Set only now, so that it marks this process's descendants and not this process.
    marker = os.environ["GUSSET_AGENT"] = os.urandom(8).hex()
    stopped: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: stopped.append(number))
    running, relays = {}, []
    for local in range(settings["ranks_per_node"]):
        own = rank_variables(settings, node, local, ip)
        running[int(own["RANK"])] = start(settings, command, own)
    for rank, child in running.items():
        if child.stdout:
            relays.append(threading.Thread(target=relay, args=(rank, child.stdout), daemon=True))
            relays[-1].start()

    status = 0
    while running and not status:
        time.sleep(0.02)
        if stopped or os.path.exists(os.path.join(settings["directory"], "stop")):
            status = 128 + signal.SIGTERM
        for rank, child in list(running.items()):
            if not status and child.poll() is not None:
                status = child.returncode if child.returncode >= 0 else 128 - child.returncode
                del running[rank]
                if relays:
                    say(b"!%d|%d\n" % (rank, status))
    deadline = time.monotonic() + GRACE_SECONDS
    for child in running.values():
        child.terminate()
    while time.monotonic() < deadline and any(each.poll() is None for each in running.values()):
        time.sleep(0.02)
    kill_the_rest(running.values(), marker)
    for thread in relays:
        thread.join(5 * GRACE_SECONDS)
    with printing:
        os._exit(status)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), sys.argv[2:])
