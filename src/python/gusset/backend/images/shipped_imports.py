"""Refusing an image or PEX file whose code imports what it lacks."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from packaging.requirements import Requirement
from pants.backend.python.dependency_inference.default_unowned_dependencies import (
    DEFAULT_UNOWNED_DEPENDENCIES,
)
from pants.backend.python.dependency_inference.subsystem import PythonInferSubsystem
from pants.build_graph.address import Address
from pants.engine.fs import EMPTY_DIGEST, Digest, FileEntry
from pants.engine.process import ProcessCacheScope
from pants.engine.rules import rule

from gusset.backend import engine, processes
from gusset.backend.images.shipping import Shipment
from gusset.backend.inputs.environments import contents_of
from gusset.backend.inputs.imports import ESCAPE, certain_imports, package_for
from gusset.backend.inputs.project_builds import BuiltProject
from gusset.backend.inputs.projects import all_projects
from gusset.backend.inputs.shadows import STRAYS
from gusset.backend.notices import post_now
from gusset.backend.stacks.builds import installable_of
from gusset.backend.stacks.locks import LockedStack
from gusset.backend.versions import Get, MultiGet
from gusset.errors import GussetError
from gusset.inference.shipped_imports import Code, Unmet, module_of
from gusset.model.images.imports import MODULES, ImportsRequest, Module, Runs
from gusset.model.stacks.contents import Contents, outermost_modules
from gusset.model.stacks.pins import canonical_name
from gusset.quoting import first_few

_FILES_IN_A_PART = 40
_OPTIONAL = (
    "Nothing in {user} provides these modules. No code that is sure to run imports them, but the "
    "code at these lines may fail:"
)
_GUARDED = (
    "Tests have these modules and {user} does not, so its code takes another branch at these "
    "lines. To ship one, add its package to the stack's `requirements`:"
)


@dataclass(frozen=True)
class _Part:
    python: str
    files: Digest
    wheels: Digest = EMPTY_DIGEST


@dataclass(frozen=True)
class _Modules:
    modules: tuple[Module, ...]


@rule
async def read_imports(part: _Part, options: PythonInferSubsystem) -> _Modules:
    modules = await processes.run(
        ImportsRequest(part.python),
        "Read the imports of the code that ships",
        inputs=await engine.prefixed(part.files, MODULES),
        wheels=part.wheels,
        cache_scope=ProcessCacheScope.SUCCESSFUL,
    )
    ignored = tuple(
        f"{each}." for each in (*DEFAULT_UNOWNED_DEPENDENCIES, *options.ignored_unowned_imports)
    )

    def checked(module: Module) -> Module:
        kept = (each for each in module.imports if not f"{each.full_name}.".startswith(ignored))
        return replace(module, imports=tuple(kept))

    return _Modules(tuple(map(checked, modules)))


async def _parsed(shipments: Sequence[Shipment], python: str) -> dict[str, Module]:
    """Read the code in parts, so that an edit leaves most of them cached."""
    entries = {n: e for each in shipments for n, e in each.code.items() if n.endswith(".py")}
    count = min(16, 1 << (len(entries) // _FILES_IN_A_PART).bit_length())
    groups, parts = dict[int, list[FileEntry]](), []
    for name, entry in entries.items():
        groups.setdefault(zlib.crc32(name.encode()) % count, []).append(entry)
    for group in groups.values():
        parts.append(_Part(python, await engine.written(group)))
    for project in (project for each in shipments for project in each.projects):
        if any(name.endswith(".py") for name in project.contents.installed):
            parts.append(_Part(python, EMPTY_DIGEST, project.wheel))
    found = await MultiGet(Get(_Modules, _Part, part) for part in parts)
    return {module.path: module for each in found for module in each.modules}


def _members(project: BuiltProject) -> list[str]:
    return [*dict(project.contents.code), *project.contents.installed]


def _loaded(project: BuiltProject) -> Iterator[str]:
    """Name a project's own package or else all that it has, and the modules of its scripts."""
    names = [name for name in _members(project) if name.endswith(".py")]
    packages = {
        module_of(name) for name in names if name.endswith("__init__.py") or "/" not in name
    }
    outermost = (outermost_modules(names) & packages) - STRAYS
    yield from {each for each in outermost if canonical_name(each) == project.pin.name} or outermost
    yield from project.contents.script_modules


def _from_extras(project: BuiltProject, locked: LockedStack, shipped: Collection[str]) -> set[str]:
    required = map(Requirement, project.contents.requires)
    names = {canonical_name(each.name) for each in required if "extra" in str(each.marker)}
    names.update(pin.name for pin in locked.slicer.of(names & locked.slicer.packages.keys()))
    return names.difference(shipped)


async def _code(
    shipments: Sequence[Shipment],
    command: Iterable[str],
    locked: LockedStack,
    available: Collection[str],
    contents: Contents,
) -> Code:
    loaded = {module_of(word) if word.endswith(".py") else word for word in command}
    loaded |= {f"{word}.__main__" for word in loaded}
    paths, installed, known = set[str](), dict[str, set[str]](), await all_projects()
    for shipment in shipments:
        paths.update(shipment.code, *(each.contents.installed for each in shipment.projects))
        for name, path in shipment.origins.items():  # Of applications that pip cannot install.
            is_package = name.endswith("/__init__.py") and name.count("/") == 1
            holder = is_package and name not in shipment.scripts and known.holding(path)
            loaded |= {module_of(name)} - STRAYS if holder and not holder.is_built else set()
        for project in shipment.whole:
            loaded.update(_loaded(project))
            installed |= dict.fromkeys(_members(project), _from_extras(project, locked, available))

    @cache
    def in_stack(module: str) -> bool:
        return bool(contents.providing(module)) or package_for(module, locked.stack) in available

    modules = await _parsed(shipments, locked.interpreter.version)
    return Code(paths, modules, loaded, installed, in_stack)


async def check_shipped_imports(
    user: Address,
    shipments: Sequence[Shipment],
    command: Iterable[str],
    locked: LockedStack,
    available: Collection[str],
    contents: Contents,
) -> None:
    """`available` names the packages that ship, and `contents` says what they provide."""
    closure = [target for each in shipments for target in each.targets]
    code = await _code(shipments, command, locked, available, contents)
    if not any(code.unmet(lambda _: "")):
        return
    origins = {name: path for each in shipments for name, path in each.origins.items()}
    scripts = {name for each in shipments for name in each.scripts}  # Nothing need run these.
    # Of the code that `dependencies` names, even the imports within functions must be met.
    certain = [
        (each.origin.rpartition(":")[0], each) for each in await certain_imports(user, closure)
    ]
    strict = {(path, each.module) for path, each in certain if each.is_third_party}
    files = dict(certain)
    named = (module_of(name) for name in origins.keys() - scripts if origins[name] in files)
    code = replace(code, loaded={*code.loaded, *named})

    pins = locked.slicer.packages.values()
    others = [pin for pin in pins if pin.name not in available and not pin.needs_build]
    for_tests = await contents_of(await installable_of(locked, others))
    places: dict[tuple[str, str], list[str]] = {}
    for each in code.unmet(lambda module: next(iter(for_tests.providing(module)), "")):
        path, statement = origins.get(each.file, each.file), each.statement
        place, is_guarded = f"{path}:{statement.line}", statement.runs is Runs.GUARDED
        is_strict = (path, statement.full_name) in strict and each.file not in scripts
        if each.is_fatal or (is_strict and not is_guarded):
            raise GussetError(f"{user}: {place} imports {_refusal(each, locked)}\n{ESCAPE}")
        if each.file not in scripts and (each.for_tests or not is_guarded):
            heading = _GUARDED if is_guarded else _OPTIONAL
            places.setdefault((heading, statement.module.partition(".")[0]), []).append(place)
    for (heading, module), found in places.items():
        lines = first_few(list(dict.fromkeys(found)), 2)
        await post_now(heading.format(user=user), f"- {module}: {lines}")


def _refusal(unmet: Unmet, locked: LockedStack) -> str:
    module, stack = unmet.statement.full_name, locked.stack
    if unmet.for_tests:
        return (
            f"{module}, but the stack {stack.address} has {unmet.for_tests} only for tests.\nAdd "
            f"it to the project's dependencies or the stack's `requirements`, then run "
            f"{stack.lock_command}"
        )
    return (
        f"{module}, which is neither in the stack {stack.address} nor among the code that ships.\n"
        f"If it is a package, add it to {stack.place_for_requirements}, then run "
        f"{stack.lock_command}\n"
        "If it is your own code, see that git does not ignore it, and that your project's wheel or "
        "a python_sources() target has it."
    )
