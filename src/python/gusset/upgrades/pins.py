"""A lock as a table of things that can move, and what differs between two such tables."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from gusset import codec
from gusset.platforms import AMD64, PLATFORMS, Platform, host_platform
from gusset.stacks import lockfile
from gusset.stacks.builds.spec import requirements_file
from gusset.stacks.lock_directories import Files
from gusset.stacks.lockfile import REQUIRED, Lock
from gusset.stacks.slices import Slicer
from gusset.stacks.sources.spec import PINS_FILE, GitPin, GitPins
from gusset.stacks.spec import Stack
from gusset.store.pins import Package, canonical_name
from gusset.upgrades.survey import Suite

# The files of each lock, by its stack's name.
Locks = Mapping[str, Files]

PYTHON = "python"
# Kinds, beside the interpreter. The last is what only a source build uses, such as setuptools.
PACKAGE, GIT, BUILD = "package", "git", "build"

# Released in step, though their metadata does not always say so. The first one leads.
_TOGETHER = (
    ("jax", "jaxlib", "jax-cuda*", "jax-rocm*", "libtpu*"),
    ("torch", "torch-xla", "torchaudio", "torchvision"),
    ("transformer-engine", "transformer-engine-*"),
    ("tensorflow", "tensorflow-cpu", "tensorflow-text"),
)


@dataclass(frozen=True)
class Pin:
    kind: str
    version: str  # For people.
    identity: str  # Differs whenever the pin does.


@dataclass(frozen=True)
class Move:
    """One name in one stack, on one platform. None is where the lock lacks it."""

    stack: str
    platform: Platform
    name: str
    old: Pin | None
    new: Pin | None

    @property
    def kind(self) -> str:
        return next(pin.kind for pin in (self.new, self.old) if pin)

    @property
    def versions(self) -> tuple[str, str]:
        return self.old.version if self.old else "", self.new.version if self.new else ""


def build_name(package: str) -> str:
    return f"build tools of {package}"


def on_platform(platform: Platform, requirement: str) -> str:
    return f'{requirement}; platform_machine == "{platform.machine}"'


def platforms(stack: Stack, files: Files) -> list[Platform]:
    wanted = (PLATFORMS[name] for name in stack.platforms)
    return [platform for platform in wanted if lockfile.packages_file(platform) in files]


@lru_cache(maxsize=256)
def _parsed(stack: Stack, name: str, content: bytes) -> tuple[Package, ...]:
    """Each state is asked about once for every test."""
    return Lock(stack, {name: content}, must_be_fresh=False).pins(name)


def packages(stack: Stack, files: Files, platform: Platform) -> dict[str, Package]:
    name = lockfile.packages_file(platform)
    return {pin.name: pin for pin in _parsed(stack, name, files[name])} if name in files else {}


def git_pins(stack: Stack, files: Files) -> dict[str, GitPin]:
    if PINS_FILE not in files:
        return {}
    pins = Lock(stack, files, must_be_fresh=False).json(PINS_FILE, GitPins).sources
    return {canonical_name(pin.name): pin for pin in pins}


def _build_pins(stack: Stack, files: Files, package: Package) -> tuple[Package, ...]:
    name = requirements_file(package.name)
    return _parsed(stack, name, files[name]) if name in files else ()


def table(stack: Stack, files: Files, platform: Platform) -> dict[str, Pin]:
    """A git source goes by its target's name, and stands for the package that is built from it."""
    python = Lock(stack, files, must_be_fresh=False).interpreter(platform)
    pins = {PYTHON: Pin(PYTHON, python.version, python.key)}
    locked = packages(stack, files, platform)
    for package in locked.values():
        if not package.source:
            pins[package.name] = Pin(PACKAGE, package.version, package.version)
        tools = [
            str(tool)
            for tool in _build_pins(stack, files, package)
            if tool.name not in locked or locked[tool.name].version != tool.version
        ]
        if package.needs_build:
            pins[build_name(package.name)] = Pin(BUILD, ", ".join(tools), codec.digest(tools))
    for name, source in git_pins(stack, files).items():
        patches = [patch.sha256 for patch in source.patches]
        pins[name] = Pin(GIT, source.commit, codec.digest(source.commit, patches))
    return pins


def moves(stacks: Iterable[Stack], old: Locks, new: Locks) -> list[Move]:
    found: list[Move] = []
    for stack in stacks:
        was, now = old[stack.name], new[stack.name]
        for platform in (each for each in platforms(stack, was) if each in platforms(stack, now)):
            before, after = table(stack, was, platform), table(stack, now, platform)
            found += (
                Move(stack.name, platform, name, before.get(name), after.get(name))
                for name in sorted({*before, *after})
                if before.get(name) != after.get(name)
            )
    return found


def seen_by(suite: Suite, stacks: Mapping[str, Stack], locks: Locks) -> dict[tuple[str, str], str]:
    """The identity of all that a suite can notice, by stack and name.

    If two states of the locks agree on this, they give the same result.
    """
    seen: dict[tuple[str, str], str] = {}
    for stack in (stacks[name] for name in suite.stacks):
        files, host = locks[stack.name], host_platform()
        if host not in platforms(stack, files):
            continue
        pins, locked = table(stack, files, host), packages(stack, files, host)
        used = Slicer(locked.values()).for_test(suite.imports) if suite.sliced else locked.values()
        names, pending = {PYTHON}, list(used)
        done = set()
        while pending:
            package = pending.pop()
            if package.name in done:
                continue
            done.add(package.name)
            names.add(canonical_name(package.source or package.name))
            if package.needs_build:
                helpers = stack.build_settings(package.name, package.source).sources
                names |= {build_name(package.name), *(canonical_name(s.name) for s in helpers)}
                pending += (
                    tool for tool in _build_pins(stack, files, package) if tool.name in locked
                )
        seen |= {(stack.name, name): pins[name].identity for name in names & pins.keys()}
    return seen


def is_required(stack: Stack, locks: Locks, move: Move) -> bool:
    package = packages(stack, locks[stack.name], move.platform).get(move.name)
    return bool(package and REQUIRED in package.via)


def together(names: Iterable[str], stacks: Iterable[Stack]) -> list[set[str]]:
    """The sets of these names that move as one, whatever a resolver would allow."""
    known = set(names)
    groups = [
        {name for name in known if any(fnmatchcase(name, each) for each in patterns)}
        for patterns in _TOGETHER
    ]
    for build in (build for stack in stacks for build in stack.builds):
        groups.append({build.package, *(canonical_name(s.name) for s in build.sources)} & known)
    return [group for group in groups if len(group) > 1]


def with_groups(names: Iterable[str], groups: Sequence[set[str]]) -> frozenset[str]:
    whole = set(names)
    while more := {name for group in groups if group & whole for name in group} - whole:
        whole |= more
    return frozenset(whole)


def mentioned(names: Iterable[str], message: str) -> frozenset[str]:
    return frozenset(names) & {canonical_name(word) for word in re.findall(r"\w[\w-]*", message)}


def lineage(stack: Stack) -> list[Stack]:
    """Its ancestors, from the oldest, and then the stack."""
    return [*(each for parent in stack.parents for each in lineage(parent)), stack]


def leader(names: Sequence[str]) -> str:
    """Of names in the order of `in_order`, the one that the others follow."""
    return next((group[0] for group in _TOGETHER if group[0] in names), names[-1])


def in_order(names: Iterable[str], stacks: Iterable[Stack], locks: Locks) -> list[str]:
    """Dependencies first, so that the start of the list seldom needs the rest."""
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
