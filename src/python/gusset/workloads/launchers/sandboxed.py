"""Giving each node of a local workload a sandbox, all on one private network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gusset.model.sandboxes import REPOSITORY
from gusset.sandboxes.bubblewrap import Bubblewrap, Devices, Mount

OUTPUTS = "/gusset/outputs"


@dataclass(frozen=True)
class NodeSandboxes:
    bubblewrap: Bubblewrap
    mounts: Sequence[Mount]
    devices: Devices
    scratch: Path
    nodes: int
    join_network: Callable[[], None] | None  # None for the machine's own.

    def invocation(
        self, node: int, command: Sequence[str], environ: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        # With names of their own, NCCL does not take them to share memory.
        names = [f"sandbox-{number}" for number in (node, *range(self.nodes))]
        (private := self.scratch / names[0]).mkdir(exist_ok=True)
        return self.bubblewrap.invocation(
            command,
            environ,
            cwd=REPOSITORY,
            private=private,
            mounts=self.mounts,
            devices=self.devices,
            hostnames=names,
            keeps_network=True,
        )
