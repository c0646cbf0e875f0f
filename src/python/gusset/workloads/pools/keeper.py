"""The process that holds a cluster's nodes, and hands each test to one.

It starts in the pool's directory, with the listening socket as its standard input. It ends when
that directory goes with the run of Pants, or when Pants is killed.
"""

import itertools
import json
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Event, Lock, Thread

from gusset.errors import GussetError
from gusset.model import codec
from gusset.model.hardware import Need
from gusset.model.workloads.pools import NodeKind, PoolRequest
from gusset.store.context import Context
from gusset.workloads.pools.connection import SOCKET, line_of
from gusset.workloads.pools.nodes import HeldNode
from gusset.workloads.pools.pool import Pool


class _Keeper:
    def __init__(self, context: Context, max_nodes: int) -> None:
        self._context, self._pool = context, Pool(max_nodes, self._ask_for)
        self._lock, self._changed = Lock(), Event()
        self._refusals: dict[str, str] = {}
        self._answers: dict[int, SimpleQueue[HeldNode | str]] = {}

    def serve(self, listener: socket.socket) -> None:
        Thread(target=self._accept, args=(listener,), daemon=True).start()
        pants = Path("/proc", self._context.machine.handoff.rpartition("-")[2])
        while Path(SOCKET).exists() and pants.exists():
            self._changed.wait(0.1)
            self._changed.clear()
            with self._lock:
                for test, node in self._pool.grant():
                    self._answers[test].put(node)
                for name, kind in self._pool.kinds.items():
                    while kind.waiting and not kind.limit:
                        self._answers[kind.waiting.popitem()[0]].put(self._refusals[name])
                self._pool.resize(time.monotonic())
        while self._pool.nodes:
            for node in list(self._pool.nodes):
                node.is_wanted = False
            time.sleep(0.1)

    def _ask_for(self, kind: str) -> HeldNode:
        node = HeldNode(self._context, kind, codec.loads(NodeKind, Path(kind).read_text()))
        Thread(target=self._hold, args=(node,), daemon=True).start()
        return node

    def _hold(self, node: HeldNode) -> None:
        refusal = "Gusset failed while it asked for a node."
        try:
            node.hold(lambda: [other for other in list(self._pool.nodes) if not other.is_ready])
            refusal = ""
        except (GussetError, OSError) as error:
            refusal = str(error)
        finally:
            with self._lock:
                self._pool.drop(node, was_refused=bool(refusal))
                if refusal:
                    self._refusals[node.kind] = refusal
                if refusal and self._pool.kinds[node.kind].limit:
                    self._context.progress.say(f"Going on without {node.name}. {refusal}")

    def _accept(self, listener: socket.socket) -> None:
        for number in itertools.count(1):
            Thread(target=self._serve, args=(number, listener.accept()[0]), daemon=True).start()

    def _serve(self, number: int, test: socket.socket) -> None:
        self._answers[number] = answers = SimpleQueue[HeldNode | str]()
        with test, test.makefile("rb") as lines, suppress(OSError, ValueError):
            asked = json.loads(lines.readline())
            size = codec.loads(NodeKind, Path(asked["kind"]).read_text()).size
            minimums = asked["minimums"] and codec.decode(Need, asked["minimums"])
            with self._lock:
                self._pool.add(number, asked["kind"], size, asked["devices"], minimums)
            self._changed.set()
            answer = None
            while not answer:
                try:
                    answer = answers.get(timeout=1)
                except Empty:
                    test.sendall(line_of())  # This fails if the test has stopped waiting.
            if isinstance(answer, str):
                test.sendall(line_of(error=answer))
            else:
                answer.relay(number, test, lines)
        with self._lock:
            self._pool.remove(number)
            del self._answers[number]
        self._changed.set()


def keep(context: Context, request: PoolRequest) -> None:
    _Keeper(context, request.max_nodes).serve(socket.socket(fileno=sys.stdin.fileno()))
