"""Who gets which devices next."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

# Later tickets may take free devices that an earlier one cannot yet use, since that keeps them
# busy. After this many have, the earlier one has devices set aside for it, so it never starves.
PATIENCE = 32
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Ticket:
    candidates: tuple[str, ...]
    count: int
    share: float  # Of each device.
    granted: tuple[str, ...] = ()
    overtaken: int = 0


def schedule(queue: Sequence[Ticket]) -> list[Ticket]:
    """Return the same tickets, oldest first, with devices granted to all that can have them."""
    tickets = list(queue)
    load: dict[str, float] = defaultdict(float)
    for ticket in tickets:
        for device in ticket.granted:
            load[device] += ticket.share
    set_aside: set[str] = set()
    waiting: list[int] = []
    for position, ticket in enumerate(tickets):
        if ticket.granted:
            continue
        open_to_it = [device for device in ticket.candidates if device not in set_aside]
        # The fullest that have room, so that shares leave whole devices to others.
        room = [device for device in open_to_it if load[device] + ticket.share <= 1 + _ROUNDING]
        chosen = sorted(room, key=lambda device: -load[device])[: ticket.count]
        if len(chosen) < ticket.count:
            waiting.append(position)
            if ticket.overtaken >= PATIENCE:
                set_aside.update(sorted(open_to_it, key=load.__getitem__)[: ticket.count])
            continue
        tickets[position] = replace(ticket, granted=tuple(chosen))
        for device in chosen:
            load[device] += ticket.share
        for earlier in waiting:
            if not set(chosen).isdisjoint(tickets[earlier].candidates):
                tickets[earlier] = replace(
                    tickets[earlier], overtaken=tickets[earlier].overtaken + 1
                )
    return tickets
