"""A program that `run` or `repl` starts on a stack. It is never cached."""

from dataclasses import dataclass
from typing import Optional

from gusset.model.codec import Pairs
from gusset.model.requests import Request
from gusset.model.stacks.downloads import Download
from gusset.model.stacks.pins import Environment

# Names the directory of the launcher's descriptors, if it offers to start the program itself.
HANDOVER = "GUSSET_HANDOVER"
# There it takes a script. On this descriptor `start_program.py` also reads that script's last line.
DESCRIPTOR = 9


@dataclass(frozen=True)
class VirtualenvRequest(Request[str]):
    """The result is the path of the virtualenv that tests use, which is made first if need be.

    The files that projects' builds generated are among the inputs, and go into the working tree.
    """

    handler = "processes.virtualenvs:find"

    environment: Environment
    obsolete: tuple[str, ...] = ()  # Generated files to delete there.


@dataclass(frozen=True)
class DownloadsRequest(Request[str]):
    """The result is the path of the directory that holds them."""

    handler = "processes.virtualenvs:find_downloads"

    downloads: tuple[Download, ...]


@dataclass(frozen=True)
class Program:
    name: str
    environment: Environment
    virtualenv: str
    accelerator: str
    devices: Optional[float]  # How many to lease. With None it sees all, and leases none.
    source_roots: tuple[str, ...]
    arguments: tuple[str, ...]
    variables: Pairs = ()
    program: str = "python"  # The virtualenv's, or else any on PATH.
