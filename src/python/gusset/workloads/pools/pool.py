"""How many nodes to hold, and which test runs on which. Nothing here talks to a cluster."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from gusset.devices.scheduling import Ticket, schedule
from gusset.model.hardware import Need

_IDLE_SECONDS = 5
_IDLE_SECONDS_OF_THE_LAST = 30  # More tests may come, and a node takes long to get again.


@dataclass(eq=False)
class Node:
    kind: str
    wanted_at: float = math.inf
    is_ready: bool = False
    is_wanted: bool = True  # If not, it is being given back.
    tests: dict[int, Ticket] = field(default_factory=dict)

    @property
    def load(self) -> float:
        return sum(ticket.count * ticket.share for ticket in self.tests.values())

    def suits(self, need: Need) -> bool:
        """Say whether its devices, once it is ready, meet a test's minimums."""
        return True


@dataclass
class Kind:
    size: int
    limit: int
    waiting: dict[int, Ticket] = field(default_factory=dict)


class Pool[N: Node]:
    def __init__(self, max_nodes: int, ask_for: Callable[[str], N]) -> None:
        """`ask_for` asks the cluster for a node of some kind, and does not wait for it."""
        self.nodes: list[N] = []
        self.kinds: dict[str, Kind] = {}
        self._max_nodes, self._ask_for = max_nodes, ask_for
        self._minimums: dict[int, Need] = {}

    def add(
        self, test: int, kind: str, size: int, devices: float, minimums: Need | None = None
    ) -> None:
        if minimums:
            self._minimums[test] = minimums
        places = tuple(map(str, range(size)))
        ticket = Ticket(places, math.ceil(devices), min(devices, 1))
        self.kinds.setdefault(kind, Kind(size, self._max_nodes or 1)).waiting[test] = ticket

    def remove(self, test: int) -> None:
        for tickets in (*(k.waiting for k in self.kinds.values()), *(n.tests for n in self.nodes)):
            tickets.pop(test, None)
        self._minimums.pop(test, None)

    def drop(self, node: N, *, was_refused: bool = False) -> None:
        """Forget a node. After a refusal, ask for no more of its kind than the pool has now."""
        self.nodes.remove(node)
        if was_refused:
            self.kinds[node.kind].limit = len(self._wanted(node.kind))

    def grant(self) -> Iterator[tuple[int, N]]:
        """Place the tests that fit. The oldest nodes fill first, so that the others can go."""
        for node in self.nodes:
            kind = self.kinds[node.kind]
            if node.is_ready and node.is_wanted and kind.waiting and node.load < kind.size:
                queue = node.tests | {
                    test: ticket
                    for test, ticket in kind.waiting.items()
                    if self._may_take(node, test)
                }
                for test, ticket in zip(queue, schedule(list(queue.values()))):
                    if not ticket.granted:
                        kind.waiting[test] = ticket
                    elif kind.waiting.pop(test, None):
                        node.tests[test] = ticket
                        yield test, node

    def resize(self, now: float) -> None:
        """Ask for nodes for the tests that wait, and mark the idle ones as not wanted."""
        lacking = {name: self._lacking(name, now) for name in self.kinds}
        while names := [name for name, count in lacking.items() if count > 0]:
            if len(self.nodes) >= (self._max_nodes or math.inf):
                break
            name = min(names, key=lambda name: len(self._wanted(name)))
            lacking[name] -= 1
            self.nodes.append(self._ask_for(name))
            self.nodes[-1].wanted_at = now
        for node in reversed(self.nodes):
            patience = _IDLE_SECONDS if self._wanted(node.kind)[1:] else _IDLE_SECONDS_OF_THE_LAST
            if now - node.wanted_at > (0 if names else patience):  # `names` have no room to grow.
                node.is_wanted = False

    def _lacking(self, name: str, now: float) -> int:
        """Note which nodes of a kind are in use or awaited, and count how many more would be."""
        kind, nodes = self.kinds[name], self._wanted(name)
        tickets = (each for test, each in kind.waiting.items() if not self._suits_none(name, test))
        asked = sum(ticket.count * ticket.share for ticket in tickets)
        needed = math.ceil(round(asked / kind.size, 6))
        queued = [node for node in nodes if not node.is_ready]
        for node in (*queued[:needed], *(node for node in nodes if node.tests)):
            node.wanted_at = now
        return min(needed - len(queued), kind.limit - len(nodes))

    def _may_take(self, node: N, test: int) -> bool:
        """A test that no node suits gets any, once no more are coming, and is then not run."""
        if test not in self._minimums or node.suits(self._minimums[test]):
            return True
        all_came = all(other.is_ready for other in self._wanted(node.kind))
        return all_came and self._suits_none(node.kind, test)

    def _suits_none(self, kind: str, test: int) -> bool:
        ready = (
            (node for node in self._wanted(kind) if node.is_ready) if test in self._minimums else ()
        )
        return {node.suits(self._minimums[test]) for node in ready} == {False}

    def _wanted(self, kind: str) -> list[N]:
        return [node for node in self.nodes if node.kind == kind and node.is_wanted]
