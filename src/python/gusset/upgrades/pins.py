"""Reading a lock as a table of things that can be upgraded, and comparing two such tables."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import lru_cache

from gusset.files import Files, decode_leniently
from gusset.model import codec
from gusset.model.builds import requirements_file
from gusset.model.platforms import AMD64, PLATFORMS, Platform, host_platform
from gusset.model.stacks import lockfile
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.pins import REQUIRED, Package, canonical_name
from gusset.model.stacks.sources import PINS_FILE, GitPin, GitPins
from gusset.model.stacks.stack import Stack

# The files of each lock, by its stack's name.
Locks = Mapping[str, Files]

PYTHON = "python"  # The interpreter's name in a table.

# These are released in step, though their metadata does not always say so. The first one leads.
_TOGETHER = (
    ("jax", "jaxlib", "jax-cuda*", "jax-rocm*", "libtpu*"),
    ("torch", "torch-xla", "torchaudio", "torchvision"),
    ("transformer-engine", "transformer-engine-*"),
    ("tensorflow", "tensorflow-cpu", "tensorflow-text"),
)


class PinKind(StrEnum):
    PYTHON = "python"
    PACKAGE = "package"
    GIT = "git"
    BUILD = "build"  # What only a source build uses, such as setuptools.


@dataclass(frozen=True)
class Pin:
    kind: PinKind
    version: str  # For people.
    identity: str  # It differs whenever the pin does.
    is_required: bool = field(default=False, compare=False)  # By the stack, and not by a package.


@dataclass(frozen=True)
class Change:
    """A pin that differs between two locks of a stack. It is None in a lock that lacks it."""

    stack: str
    platform: Platform
    name: str
    old: Pin | None
    new: Pin | None

    @property
    def pin(self) -> Pin:
        """The new pin, or the old one if it was removed."""
        return next(pin for pin in (self.new, self.old) if pin)

    @property
    def versions(self) -> tuple[str, str]:
        return self.old.version if self.old else "", self.new.version if self.new else ""


def build_name(package: str) -> str:
    return f"build tools of {package}"


def on_platform(platform: Platform, requirement: str) -> str:
    return f'{requirement}; platform_machine == "{platform.machine}"'


def platforms(stack: Stack, *locks: Files) -> list[Platform]:
    """List the stack's platforms that all of these locks have."""
    wanted = (PLATFORMS[name] for name in stack.platforms)
    return [p for p in wanted if all(lockfile.packages_file(p) in files for files in locks)]


@lru_cache(maxsize=256)
def _parsed(stack: Stack, name: str, content: bytes) -> tuple[Package, ...]:
    """Parse a file of pins only once, though every test asks about it."""
    return Lock(stack, {name: content}, must_be_fresh=False).pins(name)


def packages(stack: Stack, files: Files, platform: Platform) -> dict[str, Package]:
    name = lockfile.packages_file(platform)
    return {pin.name: pin for pin in _parsed(stack, name, files[name])} if name in files else {}


def git_pins(stack: Stack, files: Files) -> dict[str, GitPin]:
    if PINS_FILE not in files:
        return {}
    pins = Lock(stack, files, must_be_fresh=False).json(PINS_FILE, GitPins).sources
    return {canonical_name(pin.name): pin for pin in pins}


def _build_tools(stack: Stack, files: Files, package: Package) -> tuple[Package, ...]:
    name = requirements_file(package.name)
    return _parsed(stack, name, files[name]) if name in files else ()


def table(stack: Stack, files: Files, platform: Platform) -> dict[str, Pin]:
    """List a lock's pins by name. A git source takes the place of the package that it builds."""
    python = Lock(stack, files, must_be_fresh=False).interpreter(platform)
    pins = {PYTHON: Pin(PinKind.PYTHON, python.version, python.key)}
    locked = packages(stack, files, platform)
    required = {name for name, package in locked.items() if REQUIRED in package.via}
    for name, package in locked.items():
        version = package.version
        if not package.source:
            pins[name] = Pin(PinKind.PACKAGE, version, version, name in required)
        tools = [
            str(tool)
            for tool in _build_tools(stack, files, package)
            if tool.name not in locked or locked[tool.name].version != tool.version
        ]
        if package.needs_build:
            pins[build_name(name)] = Pin(PinKind.BUILD, ", ".join(tools), codec.digest(tools))
    for name, source in git_pins(stack, files).items():
        patches = [patch.sha256 for patch in source.patches]
        pins[name] = Pin(
            PinKind.GIT, source.commit, codec.digest(source.commit, patches), name in required
        )
    return pins


def changes(stacks: Iterable[Stack], old: Locks, new: Locks) -> list[Change]:
    found: list[Change] = []
    for stack in stacks:
        was, now = old[stack.name], new[stack.name]
        for platform in platforms(stack, was, now):
            before, after = table(stack, was, platform), table(stack, now, platform)
            found += (
                Change(stack.name, platform, name, before.get(name), after.get(name))
                for name in sorted({*before, *after})
                if before.get(name) != after.get(name)
            )
    return found


def visible(
    stacks: Iterable[Stack], locks: Locks, its_slice: Collection[str] = ()
) -> dict[tuple[str, str], str]:
    """Return the identity of each pin that a test of these stacks can notice, by stack and name.

    Locks that agree on this give the same result. A test that asks for a slice may look beyond it,
    so only a result can say that it saw no more than `its_slice`.
    """
    found: dict[tuple[str, str], str] = {}
    for stack in stacks:
        files, host = locks[stack.name], host_platform()
        if host not in platforms(stack, files):
            continue
        pins, locked = table(stack, files, host), packages(stack, files, host)
        used = [pin for pin in locked.values() if not its_slice or pin.name in its_slice]
        names = {PYTHON}
        for package in used:  # The list grows by the stack's packages that builds use.
            names.add(canonical_name(package.source or package.name))
            if package.needs_build:
                helpers = stack.build_settings(package.name, package.source).sources
                names |= {build_name(package.name), *(canonical_name(s.name) for s in helpers)}
                tools = locked.keys() - {pin.name for pin in used}
                used += (tool for tool in _build_tools(stack, files, package) if tool.name in tools)
        found |= {(stack.name, name): pins[name].identity for name in names & pins.keys()}
    return found


def groups(names: Iterable[str], stacks: Iterable[Stack]) -> list[set[str]]:
    """Find the sets of these names that are upgraded as one, whatever a resolver would allow."""
    known = set(names)
    found = [
        {name for name in known if any(fnmatchcase(name, pattern) for pattern in patterns)}
        for patterns in _TOGETHER
    ]
    for build in (build for stack in stacks for build in stack.builds):
        found.append({build.package, *(canonical_name(s.name) for s in build.sources)} & known)
    return [group for group in found if len(group) > 1]


def with_groups(names: Iterable[str], groups: Sequence[set[str]]) -> frozenset[str]:
    whole = set(names)
    while more := {name for group in groups if group & whole for name in group} - whole:
        whole |= more
    return frozenset(whole)


def mentioned(names: Iterable[str], message: str) -> frozenset[str]:
    return frozenset(names) & {canonical_name(word) for word in re.findall(r"\w[\w-]*", message)}


def with_ancestors(stacks: Sequence[Stack]) -> list[Stack]:
    """List these stacks and all that they extend, with parents before their children."""
    parents = [stack.parent for stack in stacks if stack.parent]
    return list(dict.fromkeys([*with_ancestors(parents), *stacks] if parents else stacks))


def leader(names: Sequence[str]) -> str:
    """Choose the name that the others follow, from a list with dependencies first."""
    return next((group[0] for group in _TOGETHER if group[0] in names), names[-1])


def dependencies_first(names: Iterable[str], stacks: Iterable[Stack], locks: Locks) -> list[str]:
    """Sort names so that the start of the list seldom needs the rest. There may be cycles."""
    needs: dict[str, set[str]] = {}
    for stack in stacks:
        files = locks[stack.name]
        locked = packages(stack, files, next(iter(platforms(stack, files)), AMD64))
        named = {name: canonical_name(pin.source or name) for name, pin in locked.items()}
        for pin in locked.values():
            for cause in set(pin.via) & named.keys():
                needs.setdefault(named[cause], set()).add(named[pin.name])
    ordered: list[str] = []
    visited: set[str] = set()

    def visit(name: str) -> None:
        if name not in visited:
            visited.add(name)
            for need in sorted(needs.get(name, ())):
                visit(need)
            ordered.append(name)

    wanted = set(names)
    for name in sorted(wanted):
        visit(name)
    return [name for name in ordered if name in wanted]


def marked_fresh(stack: Stack, files: Files) -> Files:
    """Make a lock count as written for this declaration of the stack, with the same pins.

    A file may be saved or indented in any way. One that is damaged is left for its reader to name.
    """
    marked = dict(files)
    for name in (name for name in files if not name.startswith("patches/")):
        text = decode_leniently(files[name])
        with suppress(ValueError, LookupError, TypeError):
            if name.endswith(".json"):
                old = json.loads(text)["inputs"]
            else:
                old = re.findall(r"(?m)^# inputs: (\w+)", text)[0]
            if old != stack.inputs:
                marked[name] = text.replace(old, stack.inputs).encode(errors="surrogateescape")
    return marked
