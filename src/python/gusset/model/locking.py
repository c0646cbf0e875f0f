"""The request for new locks."""

from dataclasses import dataclass
from typing import Optional

from gusset.model.bases import DebianBase, RegistryBase
from gusset.model.projects import ProjectTree
from gusset.model.requests import Request
from gusset.model.stacks.download_locks import HubRepo, RemoteFile
from gusset.model.stacks.stack import Stack

# Where the process leaves the new locks, by their paths from the build root.
NEW_LOCKS = "locks"


@dataclass(frozen=True)
class Policy:
    """How far locking may move the pins that exist."""

    upgrade: tuple[str, ...] = ()
    keep_pins: bool = False

    @property
    def keeps_pins(self) -> bool:
        return self.keep_pins or bool(self.upgrade)

    def keeps(self, name: str) -> bool:
        return self.keeps_pins and name not in self.upgrade


@dataclass(frozen=True)
class LockRequest(Request[str]):
    """The result is a report of the changes, for people."""

    handler = "processes.lock:lock"

    stacks: tuple[Stack, ...]
    # Stacks that extend those. They are locked again, as little as possible, if a parent moves.
    descendants: tuple[Stack, ...]
    debian_bases: tuple[DebianBase, ...]
    registry_bases: tuple[RegistryBase, ...]
    policy: Policy
    projects: tuple[ProjectTree, ...] = ()
    hub_repos: tuple[HubRepo, ...] = ()
    remote_files: tuple[RemoteFile, ...] = ()
    sandbox: Optional[DebianBase] = None
    optional: tuple[str, ...] = ()  # The names of the stacks whose failure stops no other.
    kept_projects: tuple[ProjectTree, ...] = ()  # The stacks' other projects, whose locks stay.
