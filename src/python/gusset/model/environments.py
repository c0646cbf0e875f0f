"""Requests that read a stack's requirements, or install it for a use other than a test."""

from dataclasses import dataclass

from gusset.model.codec import Pairs
from gusset.model.requests import Request
from gusset.model.sandboxes import Sandbox
from gusset.model.stacks.downloads import Download
from gusset.model.stacks.pins import Environment, Interpreter, Package
from gusset.model.stacks.sources import SourceTree
from gusset.model.toolchains import Tool


@dataclass(frozen=True)
class PyprojectRequest(Request[tuple[str, ...]]):
    """Read a pyproject.toml's requirements. Pants's own parser of TOML misreads mixed arrays."""

    handler = "processes.stacks:read_pyproject"

    path: str
    text: str
    extras: tuple[str, ...]  # And dependency groups.
    supplied: tuple[str, ...]  # The packages whose URLs do not matter.
    siblings: Pairs = ()  # The files of the stack's `python_project`s, which no index supplies.


@dataclass(frozen=True)
class ExportRequest(Request[None]):
    """Write a virtualenv, with its wheels and a pylock.toml for other tools."""

    handler = "processes.stacks:export"
    FILE = "gusset-export.json"  # The request waits in `directory` under this name.

    environment: Environment
    directory: str
    source_roots: tuple[str, ...]
    editable: Pairs = ()  # The packages that are this repository's, each with its directory.
    obsolete: tuple[str, ...] = ()  # As in a `VirtualenvRequest`.


@dataclass(frozen=True)
class FetchRequest(Request[None]):
    """Put all that a stack's tests could need into the store."""

    handler = "processes.stacks:fetch"

    environment: Environment
    archives: tuple[Package, ...]
    trees: tuple[SourceTree, ...]
    sandboxes: tuple[Sandbox, ...] = ()
    downloads: tuple[Download, ...] = ()
    tools: tuple[Tool, ...] = ()


@dataclass(frozen=True)
class InterpreterRequest(Request[str]):
    """The result is the path of the interpreter, which is installed first if need be."""

    handler = "processes.stacks:find_python"

    interpreter: Interpreter
