"""Making a stack's lock from its declaration and its previous lock."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

from gusset.errors import GussetError, choices
from gusset.model import toolchains
from gusset.model.builds import LOCAL_SOURCES, requirements_file
from gusset.model.locking import Policy
from gusset.model.platforms import AMD64, MACOS, PLATFORMS, Platform, host_platform, version_tuple
from gusset.model.stacks import lockfile, project_pins
from gusset.model.stacks.inheritance import binding_pins
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.pins import Environment, Interpreter, Package, canonical_name
from gusset.model.stacks.project_pins import ProjectPins, with_git_sources
from gusset.model.stacks.sources import PINS_FILE, GitPin, GitPins, InputDirectory, SourceTree
from gusset.model.stacks.stack import GitSource, Stack
from gusset.stacks import stack_projects as following
from gusset.stacks.builds.metadata import MetadataReader
from gusset.stacks.builds.tool_locks import ToolLocker
from gusset.stacks.client_caches import client_cache
from gusset.stacks.conda import solve_interpreter
from gusset.stacks.cpu_torch import cpu_torch_note
from gusset.stacks.listings import refuse_clashes
from gusset.stacks.lock_updates import GeneratedLock, merge, previous, report_changes, title_suffix
from gusset.stacks.reading.foreign_locks import ForeignPins, read_pins
from gusset.stacks.reading.projects import ProjectFiles, list_files
from gusset.stacks.resolver import NewestPossible, Resolver
from gusset.stacks.resolving.project_copies import copy_for_uv
from gusset.stacks.resolving.uv import Uv
from gusset.stacks.resolving.uv_locks import UvLock
from gusset.stacks.resolving.uv_output import TakenFromGit
from gusset.stacks.sources.pinning import PinnedSource, pin_source
from gusset.store import parallel
from gusset.store.context import Context
from gusset.store.network import index


def generate(
    context: Context,
    stack: Stack,
    old: Lock,
    policy: Policy,
    parent: Lock | None = None,
    *,
    uv_lock: UvLock | None = None,
    preferred: Mapping[str, str] | None = None,
) -> GeneratedLock:
    """`preferred` are versions that suit other stacks, and come before the newest and the old."""
    projects = following.completed(context, stack) if stack.followed else []
    with client_cache() as scratch:
        while True:
            locker = _Locker(
                context, stack, old, policy, parent, scratch, projects, uv_lock, preferred or {}
            )
            try:
                return locker.lock()
            except TakenFromGit as found:
                assert stack.followed
                stack = with_git_sources(stack, {*stack.followed.git_sources, *found.sources})
                if stack == locker.stack:
                    raise GussetError(
                        f"{stack.address}: uv cannot build {found.sources[0][0].name} from git."
                    ) from None


@dataclass(frozen=True)
class _Locker:
    context: Context
    stack: Stack
    old: Lock
    policy: Policy
    parent: Lock | None
    scratch: Path
    projects: Sequence[ProjectFiles]
    uv_lock: UvLock | None
    preferred: Mapping[str, str]

    def lock(self) -> GeneratedLock:
        stack, host = self.stack, host_platform()
        if stack.macos and stack.accelerator != "cpu":
            raise GussetError(
                f"{stack.address} is for {stack.accelerator}, which no Mac has. Leave {MACOS.name} "
                'out of its `platforms`, and give that to a stack with accelerator="cpu".'
            )
        upgrade = tuple(name for name in self.policy.upgrade if name not in self.preferred)
        # amd64 always gets an interpreter, so that it can write the bytecode of any image.
        pythons = self._interpreters({AMD64, *map(PLATFORMS.__getitem__, stack.platforms)})
        files = {
            lockfile.interpreter_file(platform): lockfile.render_json(stack, python)
            for platform, python in pythons.items()
        }
        pythons |= {MACOS: pythons[AMD64]} if stack.macos else {}  # Only its version counts.
        locked = {
            platform: self.uv_lock.pins(stack, self.projects, python.version, platform)
            if self.uv_lock
            else ForeignPins()
            for platform, python in pythons.items()
        }
        sources = parallel.each(partial(self._pin, locked[AMD64].commits), stack.all_git_sources)
        python = pythons.get(host) or solve_interpreter(self.context, stack, host)
        uv = Uv(self.context, stack, host, python, python, self.scratch, self._flat_indexes())
        if stack.followed:
            copy = partial(copy_for_uv, self.context, stack, self.projects, scratch=self.scratch)
            copies = {each: copy(each, leaves_indexes_out=bool(self.uv_lock)) for each in pythons}
            uv = replace(uv, copies=copies, indexes=copies[AMD64].indexes)
        tools = ToolLocker(self.context, stack, self.policy)
        tools.keep(self.old)
        if self.parent:  # So that one build serves both.
            tools.keep(self.parent, always=True)
        reader = MetadataReader(uv, self._trees(sources), self._old_build_pins(), upgrade, tools)
        newest = NewestPossible()

        def resolve(platform: Platform, alike: Mapping[str, str] = {}) -> dict[str, Package]:
            inherited = binding_pins(stack, self.parent.packages(platform)) if self.parent else {}
            labels = {
                name: uv.indexes.label_of(url) for name, url in locked[platform].indexes.items()
            }
            by_default = {"", *(index.label for index in uv.indexes.all if index.is_default)}
            on_platform = replace(
                uv,
                platform=platform,
                interpreter=pythons[platform],
                locked_indexes={
                    name: label for name, label in labels.items() if label not in by_default
                },
            )
            preferred = {**self._preferences(platform), **self.preferred, **alike}
            versions = locked[platform].versions
            moving = tuple(name for name in upgrade if name not in alike)
            pins = Resolver(
                on_platform, reader, newest, inherited, preferred, moving, versions
            ).resolve()
            title, packages = (
                f"{stack.address} ({platform.name})",
                map(stack.trimmed, pins.values()),
            )
            refuse_clashes(self.context, Environment(title, pythons[platform], tuple(packages)))
            return pins

        # A source's metadata is read once, against this machine's pins, so those go first.
        wanted = [PLATFORMS[name] for name in stack.platforms]
        order = sorted(wanted, key=lambda platform: platform != host)
        in_turn = stack.builds or stack.source_names
        pins = dict(zip(order, map(resolve, order) if in_turn else parallel.each(resolve, order)))
        self._check_builds(pins.values())
        parts = [self._platform_part(each, pythons[each], pins[each]) for each in wanted]
        if stack.macos:  # At the versions that were chosen for Linux, whatever moved those.
            alike = {pin.name: pin.version.partition("+")[0] for pin in pins[wanted[0]].values()}
            pins[MACOS] = resolve(MACOS, alike)
            parts.append(self._platform_part(MACOS, None, pins[MACOS]))
        parts.append(self._sources_part(sources))
        for each in order:
            there = replace(uv, platform=each, interpreter=pythons[each])
            parts += self._build_parts(reader, there, pins[each])
            parts.append(self._cuda_for_projects(tools, each, pins[each]))
        everything = [pin for each in pins.values() for pin in each.values()]
        if stack.followed:
            of_projects = following.pins_of(self.context, stack, self.projects, everything)
            if of_projects != ProjectPins():
                files[project_pins.FILE] = lockfile.render_json(stack, of_projects)
        note = cpu_torch_note(self.context, stack, pins[wanted[0]])
        return merge([GeneratedLock(files), *parts, GeneratedLock({}, note)])

    def _interpreters(self, platforms: Iterable[Platform]) -> dict[Platform, Interpreter]:
        """Choose ones that write the same bytecode, so that any machine makes the same images."""
        solve = partial(solve_interpreter, self.context, self.stack)
        kept = {platform: self._kept_interpreter(platform) for platform in platforms}
        chosen = dict(zip(kept, parallel.each(lambda each: kept[each] or solve(each), list(kept))))
        model = min(
            [*filter(None, kept.values())] or chosen.values(),
            key=lambda python: (version_tuple(python.version), python.compiler_versions),
        )
        for platform, python in chosen.items():
            if not kept[platform] and python.compiler_key != model.compiler_key:
                chosen[platform] = solve(platform, like=model)
        if not self.parent and len({python.compiler_key for python in chosen.values()}) > 1:
            self.context.progress.warn(
                f"{self.stack.address} has another release of Python or zlib on each platform, so "
                "an image's digest depends on which kind of machine packages it. To match them, "
                f"run {self.stack.fresh_lock_command} --gusset-upgrade=python"
            )
        return chosen

    def _kept_interpreter(self, platform: Platform) -> Interpreter | None:
        if self.parent:
            return self.parent.interpreter(platform)
        old = previous(self.policy, self.old.interpreter, platform)
        fits = old and f"{old.version}.".startswith(f"{self.stack.python}.")
        return old if fits and self.policy.keeps("python") else None

    def _flat_indexes(self) -> frozenset[str]:
        context, stack = self.context, self.stack
        samples = {name: package for package, name in stack.package_indexes}
        addresses = {name: context.machine.named_index_url(name, stack.address) for name in samples}
        return frozenset(
            name
            for name in samples
            if index.is_flat(context.client, addresses[name], samples[name])
        )

    def _old_packages(self, platform: Platform) -> tuple[Package, ...]:
        return previous(self.policy, self.old.packages, platform) or ()

    def _preferences(self, platform: Platform) -> dict[str, str]:
        """Find the versions to prefer. A platform new to the stack starts from another's."""
        old = next(filter(None, map(self._old_packages, [platform, *PLATFORMS.values()])), ())
        if not old and self.stack.pins_from:
            return self._starting_pins(platform).versions
        return {pin.name: pin.version for pin in old if self.policy.keeps_pins and not pin.source}

    def _starting_pins(self, platform: Platform) -> ForeignPins:
        """Read the file in `pins_from`. It counts only until the stack has a lock."""
        stack, machine = self.stack, self.context.machine
        if not stack.pins_from or any(map(self._old_packages, PLATFORMS.values())):
            return ForeignPins()
        path = Path(machine.build_root, stack.pins_from)
        known = dict(machine.indexes_option)
        indexes = {package: known.get(name, "") for package, name in stack.package_indexes}
        content = path.read_bytes() if path.is_file() else b""
        pins = read_pins(stack.pins_from, content, stack.python, platform, indexes)
        if pins is None:
            raise GussetError(
                f"{stack.address}: `pins_from` names {stack.pins_from}, which is not a file of "
                "name==version lines, nor a uv.lock, poetry.lock or pylock.toml. Correct the "
                "path, or remove the field."
            )
        return pins

    def _git_pins(self, lock: Lock) -> dict[str, GitPin]:
        pins = previous(self.policy, lock.json, PINS_FILE, GitPins)
        return {pin.name: pin for pin in pins.sources} if pins else {}

    def _pin(self, in_uv_lock: Mapping[str, str], source: GitSource) -> PinnedSource:
        lock, policy = self.old, self.policy
        inherited = self.stack.parent.all_git_sources if self.stack.parent else ()
        if self.parent and source in (*inherited, *dict(self.parent.of_projects().git_sources)):
            lock, policy = self.parent, Policy(keep_pins=True)
        before = self._old_packages(PLATFORMS[self.stack.platforms[0]])
        packages = [pin.name for pin in before if pin.source == source.name]
        old = self._git_pins(lock).get(source.name)
        own_name = canonical_name(source.name)
        names = {own_name, *packages}
        commit = None if source in self.stack.git_sources else in_uv_lock.get(own_name)
        if commit := commit or (None if old else self._starting_pins(AMD64).commits.get(own_name)):
            old, policy = GitPin(source.name, source.inputs, commit), Policy(policy.upgrade, True)
        return pin_source(self.context, source, old, lock.files, policy, names)

    def _trees(self, sources: Iterable[PinnedSource]) -> dict[str, SourceTree]:
        trees = {source.pin.name: source.tree for source in sources}
        for local in self.stack.local_sources:
            trees[local.name] = SourceTree(
                local.name, InputDirectory(f"{LOCAL_SOURCES}/{local.directory}")
            )
        return trees

    def _build_versions(self, lock: Lock, package: str, platform: Platform) -> dict[str, str]:
        name = requirements_file(package, platform)
        return _versions(previous(self.policy, lock.pins, name) or ())

    def _old_build_pins(self) -> dict[str, dict[str, str]]:
        """Collect the build pins to keep. The parent's win, so that one build serves both."""
        locks = [self.old] if self.policy.keeps_pins else []
        if self.parent:
            locks.append(self.parent)
        return {
            canonical_name(name): versions
            for lock, platform in product(locks, reversed(PLATFORMS.values()))
            for pin in previous(self.policy, lock.packages, platform) or ()
            if pin.needs_build and (versions := self._build_versions(lock, pin.name, platform))
            for name in (pin.name, pin.source)
        }

    def _platform_part(
        self, platform: Platform, python: Interpreter | None, pins: Mapping[str, Package]
    ) -> GeneratedLock:
        old_python = previous(self.policy, self.old.interpreter, platform)
        before = _versions(self._old_packages(platform), old_python)
        after = _versions(pins.values(), python)
        title = f"{self.stack.address} ({platform.name})"
        report = report_changes(title, before, after)
        started = self._starting_pins(platform).versions
        if shared := started.keys() & pins.keys():
            theirs, ours = ({name: each[name] for name in shared} for each in (started, after))
            report += "\n" + report_changes(
                f"{title}, against {self.stack.pins_from}", theirs, ours
            )
        content = lockfile.render_packages(self.stack, pins.values())
        return GeneratedLock({lockfile.packages_file(platform): content}, report, frozenset(after))

    def _sources_part(self, sources: list[PinnedSource]) -> GeneratedLock:
        pins = GitPins(tuple(source.pin for source in sources))
        before, after = _commits(self._git_pins(self.old).values()), _commits(pins.sources)
        if not (before or after):
            return GeneratedLock({})
        files = {name: content for source in sources for name, content in source.files.items()}
        if sources:
            files[PINS_FILE] = lockfile.render_json(self.stack, pins)
        report = report_changes(f"{self.stack.address} (git sources)", before, after)
        notes = [note for source in sources for note in source.notes]
        names = frozenset(canonical_name(pin.name) for pin in pins.sources)
        return GeneratedLock(files, "\n".join([report, *notes]), names)

    def _build_parts(
        self, reader: MetadataReader, uv: Uv, pins: Mapping[str, Package]
    ) -> list[GeneratedLock]:
        platform, where = uv.platform, title_suffix(uv.platform)

        def part(package: Package) -> GeneratedLock:
            environment, tools = reader.pin_build(package, pins, uv)
            before = self._build_versions(self.old, package.name, platform)
            after = _versions(environment)
            # The stack's own report has its pins, and a build may have a hundred of them.
            before.update(after.items() & _versions(pins.values()).items())
            title = f"{self.stack.address} (to build {package.name} from source{where})"
            report = report_changes(title, before, after) if before != after else ""
            content = lockfile.render_packages(self.stack, environment)
            files = {requirements_file(package.name, platform): content}
            parts = [GeneratedLock(files, report, frozenset(after))]
            if tools:
                name = toolchains.file_for(package.name, platform)
                title = f"{self.stack.address} (the toolchain of {package.name}{where})"
                parts.append(reader.tools.part(name, tools, self.old, title))
            return merge(parts)

        return parallel.each(part, [pin for pin in pins.values() if pin.needs_build])

    def _cuda_for_projects(
        self, tools: ToolLocker, platform: Platform, pins: Mapping[str, Package]
    ) -> GeneratedLock:
        """Pin nvcc if any project may need it. It is downloaded only for one that does."""
        machine = self.context.machine
        series = toolchains.cuda_series(pins.values(), self.stack.accelerator)
        files = list_files(Path(machine.build_root), machine.client_environ()) if series else ()
        if not any(map(toolchains.is_compiled, files)):
            return GeneratedLock({})
        title = f"{self.stack.address} (to build projects{title_suffix(platform)})"
        pinned = tools.pin({toolchains.CUDA: series}, platform)
        return tools.part(toolchains.file_for(platform=platform), pinned, self.old, title)

    def _check_builds(self, locks: Iterable[Mapping[str, Package]]) -> None:
        stack, pins = self.stack, [pin for lock in locks for pin in lock.values()]
        names = {canonical_name(name) for pin in pins for name in (pin.name, pin.source) if name}
        for build in stack.builds:
            if unknown := {build.package, *(build.against or ())} - names - set(stack.excludes):
                name = min(unknown)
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
