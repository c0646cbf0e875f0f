"""Making a stack's lock from its declaration and its previous lock."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gusset.errors import GussetError, choices
from gusset.platforms import AMD64, PLATFORMS, Platform
from gusset.stacks import diff, lockfile
from gusset.stacks.builds.spec import LOCAL_SOURCES, requirements_file
from gusset.stacks.builds.survey import Surveyor
from gusset.stacks.client_caches import client_cache
from gusset.stacks.conda import solve_interpreter
from gusset.stacks.inheritance import binding_pins
from gusset.stacks.lockfile import Lock
from gusset.stacks.policy import Generated, Policy, merge, previous
from gusset.stacks.requirement_files import pinned_versions
from gusset.stacks.resolver import Resolver
from gusset.stacks.sources.pinning import Pinned, pin_source
from gusset.stacks.sources.spec import PINS_FILE, GitPin, GitPins, Tree
from gusset.stacks.spec import GitSource, Stack
from gusset.stacks.unrestricted import Unrestricted
from gusset.stacks.uv import Uv
from gusset.store import parallel
from gusset.store.fetch import Fetcher
from gusset.store.pins import Interpreter, Package, canonical_name


def generate(
    fetcher: Fetcher, stack: Stack, old: Lock, policy: Policy, parent: Lock | None = None
) -> Generated:
    with client_cache() as scratch:
        return _Locker(fetcher, stack, old, policy, parent, scratch).lock()


@dataclass(frozen=True)
class _Locker:
    fetcher: Fetcher
    stack: Stack
    old: Lock
    policy: Policy
    parent: Lock | None
    scratch: Path

    def lock(self) -> Generated:
        stack = self.stack
        # amd64 always gets an interpreter: it builds wheels and bytecode for the other platforms.
        platforms = [PLATFORMS[name] for name in dict.fromkeys([AMD64.name, *stack.platforms])]
        pythons = dict(zip(platforms, parallel.each(self._interpreter, platforms)))
        files = {
            lockfile.interpreter_file(platform): lockfile.render_json(stack, python)
            for platform, python in pythons.items()
        }
        sources = parallel.each(self._pin, stack.all_git_sources)
        uv = Uv(self.fetcher, stack, AMD64, pythons[AMD64], pythons[AMD64], self.scratch)
        surveyor = Surveyor(uv, self._trees(sources), self._old_build_pins(), self.policy.upgrade)
        unrestricted = Unrestricted()

        def resolve(platform: Platform) -> dict[str, Package]:
            inherited = binding_pins(stack, self.parent.packages(platform)) if self.parent else {}
            on_platform = replace(uv, platform=platform, interpreter=pythons[platform])
            preferred = self._preferences(platform)
            return Resolver(
                on_platform, surveyor, unrestricted, inherited, preferred, self.policy.upgrade
            ).resolve()

        # Sources are surveyed once, against amd64's pins, so with them it has to go first.
        wanted = [PLATFORMS[name] for name in stack.platforms]
        in_turn = stack.builds or surveyor.targets
        pins = dict(
            zip(wanted, map(resolve, wanted) if in_turn else parallel.each(resolve, wanted))
        )
        parts = [self._platform_part(each, pythons[each], pins[each]) for each in wanted]
        parts += [self._sources_part(sources), *self._build_parts(surveyor, pins)]
        return merge([Generated(files, "", frozenset()), *parts])

    def _interpreter(self, platform: Platform) -> Interpreter:
        if self.parent:
            return self.parent.interpreter(platform)
        old = previous(partial(self.old.interpreter, platform), self.policy)
        fits = old and f"{old.version}.".startswith(f"{self.stack.python}.")
        if old and fits and self.policy.keeps("python"):
            return old
        return solve_interpreter(self.fetcher, self.stack, platform)

    def _old_packages(self, platform: Platform) -> tuple[Package, ...]:
        return previous(partial(self.old.packages, platform), self.policy) or ()

    def _preferences(self, platform: Platform) -> dict[str, str]:
        """The old versions. A platform that is new to the stack starts from those of another."""
        old = next(filter(None, map(self._old_packages, [platform, *PLATFORMS.values()])), ())
        if not old and self.stack.pins_from:
            path = Path(self.fetcher.machine.build_root, self.stack.pins_from)
            content = path.read_bytes() if path.is_file() else b""
            if not (versions := pinned_versions(content, self.stack.python, platform)):
                raise GussetError(
                    f"{self.stack.address}: `pins_from` names {self.stack.pins_from}, which is "
                    "not a file of name==version lines. Correct the path, or remove the field."
                )
            return versions
        return {pin.name: pin.version for pin in old if self.policy.keeps_pins and not pin.source}

    def _git_pins(self, lock: Lock) -> dict[str, GitPin]:
        pins = previous(partial(lock.json, PINS_FILE, GitPins), self.policy)
        return {pin.name: pin for pin in pins.sources} if pins else {}

    def _pin(self, source: GitSource) -> Pinned:
        lock, policy = self.old, self.policy
        if self.parent and source in self.stack.parents[0].all_git_sources:
            lock, policy = self.parent, Policy(keep_pins=True)
        packages = [pin.name for pin in self._old_packages(AMD64) if pin.source == source.name]
        old = self._git_pins(lock).get(source.name)
        return pin_source(
            self.fetcher, source, old, lock.files, policy, {canonical_name(source.name), *packages}
        )

    def _trees(self, sources: Iterable[Pinned]) -> dict[str, Tree]:
        trees = {source.pin.name: source.tree for source in sources}
        for local in self.stack.local_sources:
            trees[local.name] = Tree(local.name, directory=f"{LOCAL_SOURCES}/{local.directory}")
        return trees

    def _old_environment(self, package: str) -> dict[str, str]:
        pins = previous(partial(self.old.pins, requirements_file(package)), self.policy)
        return _versions(pins or ())

    def _old_build_pins(self) -> dict[str, dict[str, str]]:
        """The parent's come before the stack's own, so that one build serves both."""
        locks = [self.old] if self.policy.keeps_pins else []
        locks += [self.parent] if self.parent else []
        return {
            canonical_name(name): _versions(
                previous(partial(lock.pins, requirements_file(pin.name)), self.policy) or ()
            )
            for lock in locks
            for pin in previous(partial(lock.packages, AMD64), self.policy) or ()
            if pin.needs_build
            for name in (pin.name, pin.source)
        }

    def _platform_part(
        self, platform: Platform, python: Interpreter, pins: Mapping[str, Package]
    ) -> Generated:
        old_python = previous(partial(self.old.interpreter, platform), self.policy)
        before = _versions(self._old_packages(platform), old_python)
        after = _versions(pins.values(), python)
        return Generated(
            {lockfile.packages_file(platform): lockfile.render_packages(self.stack, pins.values())},
            diff.report(f"{self.stack.address} ({platform.name})", before, after),
            frozenset(after),
        )

    def _sources_part(self, sources: list[Pinned]) -> Generated:
        before, pins = (
            _commits(self._git_pins(self.old).values()),
            GitPins(tuple(s.pin for s in sources)),
        )
        if not (sources or before):
            return merge([])
        files = {name: content for source in sources for name, content in source.files.items()}
        files |= {PINS_FILE: lockfile.render_json(self.stack, pins)} if sources else {}
        report = diff.report(f"{self.stack.address} (git sources)", before, _commits(pins.sources))
        notes = [note for source in sources for note in source.notes]
        names = frozenset(canonical_name(pin.name) for pin in pins.sources)
        return Generated(files, "\n".join([report, *notes]), names)

    def _build_parts(
        self, surveyor: Surveyor, pins: Mapping[Platform, Mapping[str, Package]]
    ) -> list[Generated]:
        host = pins.get(AMD64, {})
        self._check_builds(host, pins)

        def part(package: Package) -> Generated:
            environment = surveyor.build_environment(package, host)
            before, after = self._old_environment(package.name), _versions(environment)
            title = f"{self.stack.address} (to build {package.name} from source)"
            # The stack's own report has these, and a build may have a hundred of them.
            shared = dict(after.items() & _versions(host.values()).items())
            before = {**before, **shared}
            return Generated(
                {
                    requirements_file(package.name): lockfile.render_packages(
                        self.stack, environment
                    )
                },
                diff.report(title, before, after) if before != after else "",
                frozenset(after),
            )

        return parallel.each(part, [pin for pin in host.values() if pin.needs_build])

    def _check_builds(
        self, host: Mapping[str, Package], pins: Mapping[Platform, Mapping[str, Package]]
    ) -> None:
        stack = self.stack
        names = {
            canonical_name(name) for pin in host.values() for name in (pin.name, pin.source) if name
        }
        for platform, packages in pins.items():
            for pin in packages.values():
                ours = host.get(pin.name)
                if pin.needs_build and not (ours and replace(ours, via=()) == replace(pin, via=())):
                    raise GussetError(
                        f"{stack.address}: {pin} has no wheel for {platform.name}, and Gusset "
                        "builds only what linux/amd64 builds too. Require a version that has a "
                        "wheel, or drop the platform."
                    )
        for build in stack.builds:
            for name in {build.package, *build.against} - names - set(stack.excludes):
                raise GussetError(
                    f"{stack.address}: `builds` names {name}, which is not in the stack. "
                    f"{choices(name, names)}"
                )


def _versions(packages: Iterable[Package], python: Interpreter | None = None) -> dict[str, str]:
    versions = {package.name: package.version for package in packages}
    for library in python.packages if python else ():
        name = "python" if library.name == "python" else f"python/{library.name}"
        versions[name] = library.version
    return versions


def _commits(pins: Iterable[GitPin]) -> dict[str, str]:
    versions = {}
    for pin in pins:
        versions[pin.name] = pin.commit[:12]
        versions |= {f"{pin.name}: {patch.origin}": patch.sha256[:12] for patch in pin.patches}
    return versions
