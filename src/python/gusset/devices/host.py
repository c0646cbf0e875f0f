"""The machine as one run of Pants sees it: probed once, and leased from."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from gusset.devices import leases, placement
from gusset.devices.scheduling import Ticket
from gusset.errors import GussetError
from gusset.files import file_lock
from gusset.model import codec
from gusset.model.handoff import CPU_SLOTS, SLOTS
from gusset.model.hardware import Hardware, Inventory, Need
from gusset.model.requests import StartAgain
from gusset.vendors.cpu import CPU
from gusset.vendors.registry import DEVICE_VENDORS, variables, vendor_of

_WANTING = "wants-devices"


def probe(environ: Mapping[str, str]) -> Inventory:
    found = [vendor.probe(environ) for vendor in DEVICE_VENDORS]
    devices = tuple(device for each in found for device in each.devices)
    return Inventory(devices, tuple(absence for each in found for absence in each.absences))


@dataclass(frozen=True, repr=False)
class Host:
    environ: Mapping[str, str]  # The user's, secrets included.
    directory: Path  # Shared by the processes of this run.
    say: Callable[[str], None]
    in_pants: bool = True  # If so, nobody wants a lease once the parent process has gone.

    def inventory(self) -> Inventory:
        """Probe the devices, unless another process of this run already has."""
        with (self.directory / "inventory.json").open("a+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            if text := file.read():
                return codec.loads(Inventory, text)
            inventory = probe(self.environ)
            file.write(codec.dumps(inventory))
            return inventory

    @contextmanager
    def lease(
        self,
        name: str,
        need: Need,
        hardware: Hardware | None,
        *,
        may_step_aside: bool = True,
        most_at_once: int = 0,
    ) -> Iterator[tuple[str, ...]]:
        """Yield the ids of devices, which are the `hardware` that the result will be cached for.

        Raises StartAgain, at most once for each name, if waiting would hold up CPU tests.
        """
        if (vendor := vendor_of(need)) is CPU:
            with self._cpu_slot(most_at_once):
                yield ()
            return
        candidates = placement.candidates(need, self.inventory())
        if not candidates or candidates[0].hardware != hardware:
            raise GussetError(f"{name}: this machine no longer has {hardware}. Try again.")
        ids = tuple(device.id for device in candidates)
        if vendor.is_divisible:
            ticket = Ticket(ids, need.count, min(need.devices, 1))
        else:
            ticket = Ticket(ids, len(ids), 1)
        directory = Path(self.environ.get("GUSSET_LEASES") or leases.DIRECTORY)
        if not directory.is_absolute():
            raise GussetError(f"GUSSET_LEASES is {directory}. Make it an absolute path.")
        wanted = f"{need.devices:g} x {candidates[0].model}"
        with (
            self.wanting(name, wanted, may_step_aside=may_step_aside) as waiting,
            leases.lease(directory, ticket, waiting) as granted,
        ):
            yield granted

    @contextmanager
    def _cpu_slot(self, most_at_once: int) -> Iterator[None]:
        """Wait for a core, where Pants starts more processes than should run on the CPU."""
        slots = int(self.environ.get(SLOTS, 0))
        allowed = min(int(self.environ.get(CPU_SLOTS, slots)), most_at_once or slots)
        with ExitStack() as held:
            if allowed < slots:
                with file_lock(self.directory / "cpu-queue"):  # Only its head has to poll.
                    while not (lock := self._free_cpu_slot(allowed)):
                        time.sleep(0.01)
                held.enter_context(lock)
            yield

    def _free_cpu_slot(self, count: int) -> IO[str] | None:
        for number in range(count):
            file = (self.directory / f"cpu-{number}").open("a")
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return file
            file.close()
        return None

    @contextmanager
    def wanting(
        self, name: str, wanted: str, *, may_step_aside: bool = True
    ) -> Iterator[Callable[[], None]]:
        """Yield a function to call while waiting. It raises if the wait should end."""
        stepped_aside = self.directory / f"stepped-aside-{codec.digest(name)}"
        wanting = self.directory / f"{_WANTING}-{codec.digest(name)}"
        parent, announced = os.getppid(), False

        def waiting() -> None:
            nonlocal announced
            if self.in_pants and os.getppid() != parent:
                raise GussetError("Pants is gone.")
            if announced:
                return
            if may_step_aside and not stepped_aside.exists() and self._is_short_of_slots():
                stepped_aside.touch()
                raise StartAgain
            announced = True
            if wanted:
                self.say(f"{name} is waiting for {wanted}")

        wanting.touch()
        try:
            yield waiting
        finally:
            wanting.unlink(missing_ok=True)

    def variables(self, need: Need, leased: Sequence[str]) -> dict[str, str]:
        """Return the variables that give a process its leased devices, and no others."""
        devices = self.inventory().devices if leased else ()
        model = next((device.model for device in devices if device.id in leased), "")
        return vendor_of(need).inherited_variables(self.environ) | variables(need, leased, model)

    def driver_variables(self, need: Need, declared: Mapping[str, str]) -> dict[str, str]:
        """Return what a process needs to find the driver. A container has its own way."""
        path = vendor_of(need).driver_path(self.environ)
        listed = filter(None, [declared.get("LD_LIBRARY_PATH"), *path])
        return {"LD_LIBRARY_PATH": ":".join(listed)} if path else {}

    def _is_short_of_slots(self) -> bool:
        """Whether the tests that have or want devices leave less than a slot for each core."""
        taken = sum(1 for _ in self.directory.glob(f"{_WANTING}-*"))
        return int(self.environ.get(SLOTS, 0)) - taken < len(os.sched_getaffinity(0))
