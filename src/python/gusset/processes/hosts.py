"""The user's environment and devices, for the processes that need them."""

from __future__ import annotations

import json
import socket
from pathlib import Path

from gusset.devices.host import Host
from gusset.processes import handoff
from gusset.store.fetch import Fetcher


def host_of(fetcher: Fetcher) -> Host:
    directory = Path(fetcher.machine.handoff)
    with socket.socket(socket.AF_UNIX) as client, handoff.socket_address(directory) as address:
        client.connect(address)
        with client.makefile("rb") as stream:
            return Host(json.load(stream), directory, fetcher.progress.say)
