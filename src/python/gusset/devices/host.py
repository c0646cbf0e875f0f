"""The machine as one run of Pants sees it: probed once, and leased from."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gusset import codec
from gusset.devices import leases, nvidia, tpu
from gusset.devices.inventory import Inventory, Need
from gusset.devices.scheduling import Ticket
from gusset.errors import GussetError

# The backend adds this to the user's variables, however the option was set.
SLOTS = "PANTS_PROCESS_EXECUTION_LOCAL_PARALLELISM"
_WANTING = "wants-devices"


class DevicesBusy(Exception):
    """Raised at most once for a test. Started again, it is behind the others in Pants's queue."""


def probe(environ: Mapping[str, str]) -> Inventory:
    gpus, tpus = nvidia.probe(environ), tpu.probe()
    return Inventory(gpus.devices + tpus.devices, gpus.absences + tpus.absences)


@dataclass(frozen=True, repr=False)
class Host:
    environ: Mapping[str, str]  # The user's, secrets included.
    directory: Path  # Shared by the processes of this run.
    say: Callable[[str], None]

    def inventory(self) -> Inventory:
        """Any process may be the first to ask, since Pants reruns failed ones in any order."""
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
        self, name: str, need: Need, hardware: str, *, may_step_aside: bool = True
    ) -> Iterator[tuple[str, ...]]:
        """Yield the ids of devices, which are the `hardware` that the result will be cached for."""
        if need.kind == "cpu":
            yield ()
            return
        candidates = need.candidates(self.inventory())
        if not candidates or candidates[0].hardware != hardware:
            raise GussetError(f"{name}: this machine no longer has {hardware}. Try again.")
        # libtpu admits one process on a host.
        count = len(candidates) if need.kind == "tpu" else need.count
        ticket = Ticket(tuple(device.id for device in candidates), count, need.share)
        stepped_aside = self.directory / f"stepped-aside-{codec.digest(name)}"
        wanting = self.directory / f"{_WANTING}-{codec.digest(name)}"
        parent, announced = os.getppid(), False

        def waiting() -> None:
            nonlocal announced
            if os.getppid() != parent:
                raise GussetError("Pants is gone.")
            if announced:
                return
            if may_step_aside and not stepped_aside.exists() and self._is_short_of_slots():
                stepped_aside.touch()
                raise DevicesBusy
            announced = True
            self.say(f"{name} is waiting for {need.devices:g} x {candidates[0].model}")

        directory = Path(self.environ.get("GUSSET_LEASES") or leases.DIRECTORY)
        if not directory.is_absolute():
            raise GussetError(f"GUSSET_LEASES is {directory}. Make it an absolute path.")
        wanting.touch()
        try:
            with leases.lease(directory, ticket, waiting) as granted:
                yield granted
        finally:
            wanting.unlink(missing_ok=True)

    def _is_short_of_slots(self) -> bool:
        """Whether the tests that have or want devices leave less than a slot for each core."""
        taken = sum(1 for _ in self.directory.glob(f"{_WANTING}-*"))
        return int(self.environ.get(SLOTS, 0)) - taken < len(os.sched_getaffinity(0))
