"""The request to build a wheel. It and the builder's code are the build's whole cache key."""

from dataclasses import dataclass
from typing import Optional

from gusset.model.codec import Pairs
from gusset.model.platforms import Platform, host_platform
from gusset.model.requests import Request
from gusset.model.sandboxes import Sandbox
from gusset.model.stacks.pins import Environment, Package
from gusset.model.stacks.sources import SourceTree
from gusset.model.toolchains import NO_TOOLCHAIN, Toolchain

# Where a process finds this repository's projects, and where it leaves the wheel.
LOCAL_SOURCES = "sources"
OUTPUT = "wheel"
# No compiled code depends on these, so a build may use other versions of them than the stack has.
PACKAGING_TOOLS = frozenset({"packaging", "pip", "setuptools", "wheel"})


def requirements_file(package: str, platform: Optional[Platform] = None) -> str:
    """The file in a lock that pins a package's build environment, by default on this machine."""
    return (platform or host_platform()).lock_file(f"builds/{package}", ".txt")


@dataclass(frozen=True)
class Recipe:
    tree: SourceTree
    environment: Environment
    env: Pairs = ()
    config_settings: Pairs = ()
    command: tuple[str, ...] = ()
    other_trees: tuple[SourceTree, ...] = ()
    toolchain: Toolchain = NO_TOOLCHAIN


@dataclass(frozen=True)
class BuildRequest(Request[None]):
    """Build a package, and leave its one wheel in OUTPUT."""

    handler = "processes.builds:wheel"

    package: Package
    recipe: Recipe
    sandbox: Optional[Sandbox] = None


@dataclass(frozen=True)
class ToolchainRequest(Request[Pairs]):
    """Ask this machine's compilers, and these tools, for their versions."""

    handler = "processes.stacks:describe_toolchain"

    variables: Pairs
    tools: tuple[str, ...]


COMPILERS = ("CC", "CXX", "CUDACXX")  # The variables with which a build chooses them.
