import os
import select
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gusset.devices import leases
from gusset.devices.host import Host
from gusset.devices.scheduling import PATIENCE, Ticket, schedule
from gusset.errors import GussetError
from gusset.model import codec
from gusset.model.handoff import SLOTS
from gusset.model.hardware import Device, Hardware, Inventory, Need
from gusset.model.requests import StartAgain
from tests.support.properties import examples

TWO = ("a", "b")


def load(tickets):
    return sum((Counter(dict.fromkeys(t.granted, t.share)) for t in tickets), Counter())


@st.composite
def tickets(draw):
    candidates = draw(st.lists(st.sampled_from("abcd"), min_size=1, unique=True))
    share = draw(st.sampled_from([1, 1, 0.5, 1 / 3, 0.25, 0.1]))
    count = draw(st.integers(1, len(candidates))) if share == 1 else 1
    return Ticket(tuple(candidates), count, share)


@examples(100)
@given(st.lists(st.one_of(tickets(), st.integers(0, 99)), max_size=80))
def test_no_device_is_overbooked_no_lease_moves_and_every_ticket_is_served(events):
    """An event is a ticket that arrives, or the place of one that ends or is killed."""
    queue = []
    while events or queue:
        if not events:
            queue.remove(next(ticket for ticket in queue if ticket.granted))
        elif isinstance(event := events.pop(), Ticket):
            queue.append(event)
        elif queue:
            del queue[event % len(queue)]
        before, queue = queue, schedule(queue)
        assert max(load(queue).values(), default=0) < 1.001
        assert not queue or any(ticket.granted for ticket in queue)
        for old, new in zip(before, queue, strict=True):
            assert old.granted in ((), new.granted)
            assert len(set(new.granted) & set(new.candidates)) in (0, new.count)


def test_shares_pack_onto_one_device():
    queue = schedule([Ticket(TWO, 1, 0.25)] * 4 + [Ticket(TWO, 1, 1)])
    assert [ticket.granted for ticket in queue] == [("a",)] * 4 + [("b",)]


def test_an_endless_stream_of_small_tickets_does_not_starve_a_large_one():
    queue = schedule([Ticket(TWO, 1, 0.25), Ticket(TWO, 2, 1)])
    for _ in range(PATIENCE + 1):
        queue = schedule([*queue, Ticket(TWO, 1, 0.25)])
        queue.remove(next(ticket for ticket in queue if ticket.granted))
        queue = schedule(queue)
    assert queue[0].granted == TWO


def test_concurrent_leases_never_overlap(tmp_path):
    held, peaks = Counter(), []

    def hold(size):
        with leases.lease(tmp_path / "leases", Ticket(TWO, *size), lambda: None) as granted:
            held.update(dict.fromkeys(granted, size[1]))
            peaks.append(max(held.values()))
            time.sleep(0.03)
            held.subtract(dict.fromkeys(granted, size[1]))

    with ThreadPoolExecutor(24) as pool:
        list(pool.map(hold, [(1, 0.25), (1, 1), (1, 0.25), (2, 1)] * 6))
    assert (len(peaks), max(peaks)) == (24, 1)
    assert not list((tmp_path / "leases").iterdir())


def holder(directory, user=None):
    code = f"""
import os, pathlib, time
from gusset.devices import leases, scheduling
leases.codec.loads(scheduling.Ticket, '{{"candidates": [], "count": 0, "share": 0}}')
{f"os.setgid({user}); os.setuid({user}); os.umask(0o077)" if user else ""}
with leases.lease(pathlib.Path({str(directory)!r}), scheduling.Ticket(("a",), 1, 1), lambda: None):
    print("held", flush=True)
    time.sleep(600)
"""
    return subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("users", [(None, None), (60001, 60002)], ids=["one user", "two users"])
def test_a_killed_holder_frees_its_lease(users):
    if users[0] and os.geteuid():
        pytest.skip("only root can act as two other users")
    with tempfile.TemporaryDirectory(dir="/tmp") as parent:
        os.chmod(parent, 0o1777)
        directory = Path(parent, "leases")
        first = holder(directory, users[0])
        assert first.stdout.readline() == "held\n"
        (directory / f"0-{0:032}.v1").symlink_to("/nowhere")
        second = holder(directory, users[1])
        while len(list(directory.iterdir())) < 3 and second.poll() is None:
            time.sleep(0.01)
        assert not select.select([second.stdout], [], [], 1)[0]
        first.kill()
        assert second.stdout.readline() == "held\n"
        second.kill()


def test_a_directory_that_cannot_be_used(tmp_path):
    (tmp_path / "file").touch()
    with (
        pytest.raises(GussetError, match="GUSSET_LEASES"),
        leases.lease(tmp_path / "file", Ticket(TWO, 1, 1), print),
    ):
        pass


def test_a_tpu_host_admits_one_test_whatever_it_asks_for(tmp_path):
    chips = Inventory(tuple(Device("tpu", name, "TPU v5e") for name in "abcd"))
    (tmp_path / "inventory.json").write_text(codec.dumps(chips))
    said = []
    host = Host({"GUSSET_LEASES": str(tmp_path / "leases")}, tmp_path, said.append)

    def second():
        with host.lease("second", Need("tpu", 1), Hardware("TPU v5e")) as granted:
            return granted

    with ThreadPoolExecutor() as pool:
        with host.lease("first", Need("tpu", 1), Hardware("TPU v5e")):
            with pytest.raises(StartAgain):
                second()
            waiting = pool.submit(second)
            with host.lease("on the CPU", Need("tpu", 0), None) as granted:
                assert granted == ()
            time.sleep(0.7)
            assert not waiting.done()
        assert len(waiting.result()) == 4
    assert said == ["second is waiting for 1 x TPU v5e"]


@pytest.mark.parametrize(("spare", "raised"), [(2, KeyboardInterrupt), (1, StartAgain)])
def test_a_waiting_test_keeps_its_slot_while_each_core_has_another(tmp_path, spare, raised):
    (tmp_path / "inventory.json").write_text(codec.dumps(Inventory((Device("tpu", "a", "TPU"),))))
    slots = len(os.sched_getaffinity(0)) + spare

    def interrupt(announcement):
        raise KeyboardInterrupt

    host = Host({"GUSSET_LEASES": str(tmp_path / "leases"), SLOTS: str(slots)}, tmp_path, interrupt)
    with host.lease("ended, so not counted", Need("tpu", 1), Hardware("TPU")):
        pass
    with (
        host.lease("first", Need("tpu", 1), Hardware("TPU")),
        pytest.raises(raised),
        host.lease("second", Need("tpu", 1), Hardware("TPU")),
    ):
        pass


def test_only_tickets_are_deleted_from_the_directory(tmp_path):
    for name in ("model.v1", f"0-{0:032}.v1"):
        (tmp_path / name).write_text("{}")
    with leases.lease(tmp_path, Ticket(("0",), 1, 1), lambda: None):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["model.v1"]
