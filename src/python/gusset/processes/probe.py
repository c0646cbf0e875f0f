"""Prints this machine's devices as JSON."""

from __future__ import annotations

from gusset import codec
from gusset.devices import nvidia, tpu
from gusset.devices.inventory import Inventory
from gusset.store.fetch import Fetcher


def main(fetcher: Fetcher, request: str) -> int:
    gpus, tpus = nvidia.probe(fetcher.machine.environ), tpu.probe()
    print(codec.dumps(Inventory(gpus.devices + tpus.devices, gpus.absences + tpus.absences)))
    return 0
