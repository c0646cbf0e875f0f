"""Resolving a stack for one platform."""

import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from gusset import urls
from gusset.errors import GussetError
from gusset.model.platforms import AMD64
from gusset.model.stacks.lock_rules import ResolvedLock
from gusset.model.stacks.pins import FOR_TESTS, REQUIRED, Package, canonical_name, name_of
from gusset.model.stacks.slices import Slicer
from gusset.model.stacks.stack import Stack
from gusset.stacks import checks
from gusset.stacks.builds.metadata import MetadataReader
from gusset.stacks.resolving import solving, substitutes
from gusset.stacks.resolving.pin_files import with_files
from gusset.stacks.resolving.uv import Metadata, ResolverInput, Uv
from gusset.stacks.resolving.uv_output import UvError

_NEWEST_GLIBC = "2.40"


class NewestPossible:
    """Finds what a stack would resolve to if neither its platforms nor its glibc held it back.

    All of a stack's platforms share one instance, since they mostly have the same input.
    """

    def __init__(self) -> None:
        self._locks: dict[str, threading.Lock] = {}
        self._solved: dict[str, dict[str, Package]] = {}

    def versions(self, uv: Uv, given: ResolverInput, pins: list[Package]) -> Mapping[str, str]:
        stack = replace(uv.stack, glibc=_NEWEST_GLIBC)
        uv = replace(uv, stack=stack, platform=AMD64, interpreter=uv.host_interpreter)
        try:
            # A whole resolution is needed only to learn why a pin is not the newest.
            versions = {pin.name: pin.version for pin in pins}
            if versions.items() <= solving.newest(uv, versions).items():
                return versions
            with self._locks.setdefault(key := repr(given), threading.Lock()):
                if key not in self._solved:
                    self._solved[key] = substitutes.solve(uv, given)
        except UvError:
            return {}
        return {name: pin.version for name, pin in self._solved[key].items()}


@dataclass
class Resolver:
    uv: Uv
    reader: MetadataReader
    newest_possible: NewestPossible
    inherited: Mapping[str, Package]
    preferred: Mapping[str, str]
    upgrade: tuple[str, ...]
    locked: Mapping[str, str] = field(default_factory=dict)  # The versions in uv.lock.
    # The sdists whose metadata Gusset makes itself, against the stack, instead of leaving it to uv.
    _read_by_gusset: set[str] = field(default_factory=set)

    def resolve(self) -> dict[str, Package]:
        try:
            given, pins = self._converge(self._first_input())
            if given.with_projects or set(given.for_tests) - set(Stack.test_runner):
                pins = self._without_extras_for_tests(given, pins)
            if given.with_projects and "twins" not in self.uv.stack.waive:
                pins = self._without_twins_for_tests(pins)
            pins = with_files(self.uv, given, pins)
        except UvError as error:
            raise self._explained(error) from None
        newest = partial(self.newest_possible.versions, self.uv, given)
        platform, python = self.uv.platform.name, self.uv.interpreter.version
        checks.check(ResolvedLock(self.uv.stack, platform, python, pins, newest))
        return pins

    def _first_input(self) -> ResolverInput:
        stack = self.uv.stack
        sources = set(map(canonical_name, stack.source_names))
        self._read_by_gusset = {build.package for build in stack.builds} - sources
        inherited = [pin for pin in self.inherited.values() if not pin.source]
        copy = self.uv.copies.get(self.uv.platform)
        self._read_by_gusset.update(copy.from_sdist if copy else ())
        # The stack's own word comes before that of uv.lock.
        own = {
            *map(name_of, stack.overrides),
            *dict(stack.substitutes),
            *dict(stack.package_indexes),
            *sources,
        }
        locked = (f"{name}=={version}" for name, version in self.locked.items() if name not in own)
        return ResolverInput(
            stack.requirements,
            stack.test_runner,
            constraints=(
                *stack.constraints,
                *locked,
                *(f"{pin.name}=={pin.version}" for pin in inherited),
            ),
            overrides=tuple(self._keeping_extras(override) for override in stack.overrides),
            excludes=stack.excludes,
            preferred=self.preferred,
            upgrade=self.upgrade,
            from_sdist=tuple(sorted(self._read_by_gusset)),
            with_projects=bool(copy),
            with_test_groups=True,
        )

    def _keeping_extras(self, override: str) -> str:
        """Add the stack's extras to an override: `jax==0.8` would drop those of `jax[cuda13]`."""
        name = name_of(override)
        found = (re.match(rf"{name}\[(.*?)\]", text) for text in self.uv.stack.all_requirements)
        extras = ",".join(match[1] for match in found if match)
        if extras and "[" not in override:
            return override.replace(name, f"{name}[{extras}]", 1)
        return override

    def _converge(self, given: ResolverInput) -> tuple[ResolverInput, dict[str, Package]]:
        """Resolve, read the metadata of what must be built, and repeat until none is unknown.

        A setup.py may import torch, so its metadata needs pins, and the pins need its metadata.
        """
        if targets := self.uv.stack.source_names:
            excludes = (*given.excludes, *map(canonical_name, targets))
            try:
                _, provisional = self._solve(replace(given, excludes=excludes))
            except UvError:
                provisional = {}
            sources = {name: self.reader.of_target(name, provisional) for name in targets}
            self._read_by_gusset -= {metadata.name for metadata in sources.values()}
            given = replace(given, sources=sources, from_sdist=tuple(sorted(self._read_by_gusset)))
        while True:
            given, pins = self._solve(given)
            known = {(metadata.name, metadata.version) for metadata in given.metadata}
            unknown = {
                name: pin
                for name, pin in pins.items()
                if name in self._read_by_gusset and (name, pin.version) not in known
            }
            if not unknown:
                return given, pins
            sdists = with_files(self.uv, given, unknown).values()
            found = (self.reader.of_sdist(pin, pins) for pin in sdists)
            given = replace(given, metadata=(*found, *given.metadata))

    def _without_extras_for_tests(
        self, given: ResolverInput, pins: Mapping[str, Package]
    ) -> dict[str, Package]:
        """Credit the tests with what a shipped package needs only for an extra that they ask for.

        uv names the package as the cause, so it would take that along into images.
        """
        exact = tuple(f"{pin.name}=={pin.version}" for pin in pins.values() if not pin.source)
        alone = replace(
            given,
            for_tests=(),
            with_test_groups=False,
            constraints=(*given.constraints, *exact),
            upgrade=(),
        )
        shipped = substitutes.solve(self.uv, alone)

        def causes(pin: Package) -> set[str]:
            without_tests = shipped[pin.name].via if pin.name in shipped else ()
            return {REQUIRED}.intersection(without_tests) | {
                FOR_TESTS if cause in (*shipped, REQUIRED) and cause not in without_tests else cause
                for cause in pin.via
            }

        return {name: replace(pin, via=tuple(sorted(causes(pin)))) for name, pin in pins.items()}

    def _without_twins_for_tests(self, pins: dict[str, Package]) -> dict[str, Package]:
        """Leave out a second build of a package, if only the tests ask for that."""
        shipped = {pin.name for pin in Slicer(pins.values()).shipped()}
        for kept, other in checks.twins(pins):
            if other.name not in shipped:
                self.uv.context.progress.warn(
                    f"{self.uv.stack.address}: the tests get {kept.name} in the "
                    f"place of {other.name} ({other.reason}), since both own the same files. "
                    f'To say so yourself, add "{other.name}": "{kept.name}" to `substitutes`.'
                )
                left = (pin for pin in pins.values() if pin.name != other.name)
                reached = Slicer(left).of([REQUIRED, FOR_TESTS], with_companions=False)
                pins = {
                    pin.name: replace(pin, via=tuple(c for c in pin.via if c != other.name))
                    for pin in reached
                }
        return pins

    def _solve(self, given: ResolverInput) -> tuple[ResolverInput, dict[str, Package]]:
        while True:
            blank = {Metadata(name) for name in self._read_by_gusset} - set(given.metadata)
            given = replace(given, metadata=(*given.metadata, *blank))
            try:
                return given, substitutes.solve(self.uv, given)
            except UvError as error:
                name = error.unbuildable
                if not name or name in self._read_by_gusset:
                    raise
                self._read_by_gusset.add(name)

    def _sufficient_glibc(self, output: str) -> str:
        """Find the oldest glibc with which the stack could be resolved, if that is the obstacle."""
        own = int(self.uv.stack.glibc.partition(".")[2])
        named = {int(minor) for minor in re.findall(r"manylinux_2_(\d+)", output)}
        # uv names only the newest release's wheels. Older ones may suit Ubuntu 22.04 or 24.04.
        for minor in sorted(m for m in {*named, 35, 39} if own < m <= 40) if named else ():
            uv = replace(self.uv, stack=replace(self.uv.stack, glibc=f"2.{minor}"))
            with suppress(UvError):
                substitutes.solve(uv, self._first_input())
                return uv.stack.glibc
        return ""

    def _explained(self, error: UvError) -> GussetError:
        stack, output = self.uv.stack, str(error)
        index = urls.origin(self.uv.context.machine.index_url)
        line = output.replace("\n", " ")
        blamed = [pin for pin in self.inherited.values() if f" {pin.name}=={pin.version}" in line]
        if by_url := re.search(r"Failed to download `([\w.-]+) @ ", output):
            fix = f"Check the address of {by_url[1]}. If it needs a login, put that in ~/.netrc"
        elif re.search(r"\b40[13] [A-Z]", output):
            fix = "The index refused the request. Put its credentials in ~/.netrc, or correct them"
        elif error.unsatisfiable and "filtered by `exclude-newer`" in output and not blamed:
            fix = (
                "Move the stack's `exclude_newer` to a later date, or remove it if an index gives "
                "no upload times"
            )
        elif error.unsatisfiable and blamed and stack.parent:
            reasons = "; ".join(f"{pin} ({pin.reason})" for pin in blamed)
            fix = (
                f"It extends {stack.parent.address}, and so must keep its pins: {reasons}.\n"
                "Change them there, or depart from one with "
                f'overrides=["{blamed[0].name}==VERSION"]'
            )
        elif error.unsatisfiable and (glibc := self._sufficient_glibc(output)):
            fix = (
                f"A wheel needs a newer system than the stack's glibc {stack.glibc}. Set "
                f'glibc="{glibc}" '
                "on the stack, if its machines and its images' base have that"
            )
        elif error.unsatisfiable and stack.followed:
            fix = "Change the projects' requirements, or the stack's `extras` or `test_groups`" + (
                f". Its versions are those of {stack.followed.uv_lock}" if self.locked else ""
            )
        elif error.unsatisfiable:
            elsewhere = "".join(
                f", with {package} from the index {name!r}"
                for package, name in stack.package_indexes
                if re.search(rf"\s{re.escape(package)}(?![\w.-])", output)
            )
            fix = (
                f"These requirements cannot be met from {index}{elsewhere}. Change the stack's "
                "`requirements` or `test_requirements`, or lift another package's constraint with "
                "`overrides`"
            )
        elif stack.followed:
            fix = "Check the projects' files, and that their indexes and addresses can be reached"
        else:
            fix = f"Check that the index {index} can be reached, or set [gusset].index_url"
        return GussetError(
            f"{stack.address} could not be locked for {self.uv.platform.name}:\n{output}\n"
            f"{fix}, then run {stack.lock_command}"
        )
