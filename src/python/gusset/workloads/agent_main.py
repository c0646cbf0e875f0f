"""Starts the ranks of one node. Usage: python3 -c THIS_TEXT SETTINGS_AS_JSON COMMAND...

It runs on any image's own Python, so it imports nothing of Gusset. It exits as the first rank to
fail did.
"""

import sys

if __name__ == "__main__":  # The user's modules must not stand in for Python's own.
    sys.path[:] = [path for path in sys.path if path.startswith(sys.base_prefix)]

import contextlib
import json
import os
import re
import resource
import select
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator
from typing import IO, Any

GRACE_SECONDS = 1
printing = threading.Lock()
ranks_ended = threading.Event()
signals: list[int] = []


def should_stop(settings: dict[str, Any]) -> bool:
    return bool(signals) or os.path.exists(os.path.join(settings["directory"], "stop"))


def attempts(settings: dict[str, Any], state: list[str]) -> Iterator[float]:
    """Yield the seconds waited so far, until patience ends. `state` says what is waited for."""
    start, told = time.monotonic(), False
    while not should_stop(settings):
        waited = time.monotonic() - start
        if waited > settings["patience"]:
            sys.exit(f"gusset: the nodes did not meet within {settings['patience']} s: {state[0]}")
        if waited > 30 and not told:
            print(f"gusset: waiting for the nodes to meet: {state[0]}", flush=True)
            told = True
        yield waited
    sys.exit(128 + signal.SIGTERM)


def receive_nodes(settings: dict[str, Any], first: str) -> None:
    """Answer the other nodes, which ask again and again, until each has heard that all are here."""
    others = {f"{settings['run']} {node}".encode(): node for node in range(1, settings["nodes"])}
    absent, untold, state = dict(others), set(others), [""]
    address = (first if first == "127.0.0.1" else "", settings["ports"][2])
    try:
        server = socket.create_server(address, backlog=socket.SOMAXCONN)
    except OSError as error:
        sys.exit(f"gusset: cannot listen on port {address[1]}: {error.strerror}")
    server.settimeout(0.1)
    with server:
        for _ in attempts(settings, state):
            with contextlib.suppress(OSError), server.accept()[0] as caller:
                caller.settimeout(2)
                absent.pop(name := caller.recv(100), None)
                if name in others and not absent:
                    caller.sendall(b"go")
                    untold.discard(name)
            if not untold:
                return
            nodes = ", ".join(map(str, list(absent.values())[:8]))
            state[0] = f"node {nodes} has not reached port {address[1]} of the first node"


def meet(settings: dict[str, Any], node: int) -> str:
    """Wait until all nodes run, and return the first one's address.

    One node may still be pulling its image, or being made, for longer than JAX or torch would wait.
    """
    first, port, state = os.environ["GUSSET_COORDINATOR"], settings["ports"][2], [""]
    if node == 0:
        receive_nodes(settings, first)
    for waited in attempts(settings, state):
        try:
            ip = socket.gethostbyname(first)  # A pod's name resolves only once it has started.
            if node == 0:
                break
            with socket.create_connection((ip, port), timeout=5) as connection:
                connection.sendall(f"{settings['run']} {node}".encode())
                if connection.recv(2):
                    break
            state[0] = "the first node is waiting for others"
        except OSError as error:
            state[0] = f"cannot reach the first node, {first}, on port {port}: {error}"
        time.sleep(min(0.01 + waited / 10, 1))
    return ip


def allow_locked_memory() -> None:
    """Raise the limit as far as is allowed. RDMA and TPUs pin memory, and defaults are 8 MB."""
    hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
    for limit in (hard, resource.RLIM_INFINITY):
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, limit))


def rank_variables(settings: dict[str, Any], node: int, local: int, ip: str) -> dict[str, str]:
    nodes, devices, per_node = settings["nodes"], settings["devices"], settings["ranks_per_node"]
    jax_port, torch_port, _ = settings["ports"]
    rank = node * per_node + local
    groups = {
        "NNODES PET_NNODES CROSS_SIZE": nodes,
        "NODE_RANK PET_NODE_RANK GROUP_RANK CROSS_RANK": node,
        "GPUS_PER_NODE PET_NPROC_PER_NODE": devices,
        "WORLD_SIZE JAX_NUM_PROCESSES": nodes * per_node,
        "RANK JAX_PROCESS_ID": rank,
        "LOCAL_WORLD_SIZE LOCAL_SIZE": per_node,
        "LOCAL_RANK": local,
        "MASTER_ADDR PET_MASTER_ADDR JAX_COORDINATOR_IP": ip,
        "MASTER_PORT PET_MASTER_PORT": torch_port,
        "JAX_COORDINATOR_PORT": jax_port,
        "JAX_COORDINATOR_ADDRESS": f"{ip}:{jax_port}",
        "GUSSET_OUTPUT": os.path.join(settings["directory"], f"rank-{rank}"),
    }
    if settings["divides_devices"]:  # Else JAX under Slurm would take one GPU on each node.
        own = [local] if per_node > 1 else range(devices)
        groups["JAX_LOCAL_DEVICE_IDS"] = ",".join(map(str, own))
    return {name: str(value) for names, value in groups.items() for name in names.split()}


def start(settings: dict[str, Any], command: list[str], own: dict[str, str]) -> Any:
    def fill(text: str) -> str:
        """Fill in a rank's placeholders as `filled_in` has already filled in all others."""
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


def chunks(stream: IO[bytes]) -> Iterator[bytes]:
    """Read all that a rank wrote, even if a process that it left behind keeps the pipe open."""
    while True:
        last = ranks_ended.is_set()
        if select.select([stream], [], [], 0 if last else 0.05)[0]:
            chunk = os.read(stream.fileno(), 1 << 20 if last else 1 << 16)  # No pipe holds more.
            last = last or not chunk
            yield chunk
        if last:
            return


def relay(rank: int, stream: IO[bytes]) -> None:
    prefix, rest = b"%d|" % rank, b""
    for chunk in chunks(stream):
        lines, newline, rest = (rest + chunk).rpartition(b"\n")
        if not newline and len(rest) > 1 << 19:
            end = rest.rfind(b"\r") + 1 or len(rest)
            lines, newline, rest = rest[:end], b"\n", rest[end:]
        if newline:
            say(prefix + lines.replace(b"\n", b"\n" + prefix) + b"\n")
    if rest:
        say(prefix + rest + b"\n")


def kill_the_rest(ranks: Iterable[Any], marker: str) -> None:
    """Kill the ranks and what they left behind, which a Slurm without cgroups loses track of."""
    for rank in ranks:
        rank.kill()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
            if f"GUSSET_AGENT={marker}".encode() in file.read():
                os.kill(int(pid), signal.SIGKILL)


def main(settings: dict[str, Any], command: list[str]) -> None:
    node = sum(int(os.environ[name]) * weight for name, weight in settings["node"])
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    ip = meet(settings, node) if settings["nodes"] > 1 else "127.0.0.1"
    allow_locked_memory()
    # Set only now, so that it marks this process's descendants and not this process.
    marker = os.environ["GUSSET_AGENT"] = os.urandom(8).hex()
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
        if should_stop(settings):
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
    while time.monotonic() < deadline and any(child.poll() is None for child in running.values()):
        time.sleep(0.02)
    kill_the_rest(running.values(), marker)
    ranks_ended.set()
    for thread in relays:
        thread.join(5 * GRACE_SECONDS if status else None)  # A log that is judged must be whole.
    with printing:
        os._exit(status)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), sys.argv[2:])
