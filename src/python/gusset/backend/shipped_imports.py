"""Refusing an image or PEX file whose code imports what it lacks."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from packaging.requirements import Requirement
from pants.backend.python.dependency_inference.default_unowned_dependencies import (
    DEFAULT_UNOWNED_DEPENDENCIES,
)
from pants.backend.python.dependency_inference.subsystem import PythonInferSubsystem
from pants.backend.python.target_types import PythonSourceField
from pants.build_graph.address import Address
from pants.engine.fs import FileEntry
from pants.engine.rules import rule

from gusset.backend import engine
from gusset.backend.builds import installable_of
from gusset.backend.environments import contents_of
from gusset.backend.imports import ESCAPE, certain_imports, check_imports, package_for
from gusset.backend.inference import imports_in
from gusset.backend.locks import LockedStack
from gusset.backend.notices import post
from gusset.backend.project_builds import BuiltProject
from gusset.backend.projects import all_projects
from gusset.backend.shadows import STRAYS
from gusset.backend.shipping import Shipment
from gusset.backend.versions import Get, MultiGet
from gusset.errors import GussetError
from gusset.files import decode_text
from gusset.inference.shipped_imports import Code, Import, Unmet, module_of
from gusset.model.contents import Contents, outermost_modules
from gusset.model.pins import canonical_name
from gusset.quoting import first_few

_INDENTED = re.compile(r"(?m)((?:^|[:;])[ \t]+(?:from|import)[ \t]+)\.*([\w., ]*)")
_MARK = "_indented_"
_OPTIONAL = (
    "Nothing in {user} provides these modules. No code that is sure to run imports them, but the "
    "code at these lines will fail:"
)
_GUARDED = (
    "Tests have these modules and {user} does not, so its code takes another branch at these "
    "lines. To ship one, add its package to the stack's `requirements`:"
)


@dataclass(frozen=True)
class _File:
    entry: FileEntry


@dataclass(frozen=True)
class _Imports:
    statements: tuple[Import, ...]


@rule
async def read_imports(file: _File, options: PythonInferSubsystem) -> _Imports:
    name = file.entry.path
    text = decode_text((await engine.contents(await engine.written([file.entry])))[name])
    found = await imports_in(name, text)
    # Pants's parser does not say where an import stands, so rename those that are indented.
    renamed = _INDENTED.sub(lambda m: m[1] + _MARK + re.sub(r", *", f", {_MARK}", m[2]), text)
    at_top_level = await imports_in(name, renamed)
    excused = {*DEFAULT_UNOWNED_DEPENDENCIES, "__main__"}
    ignored = tuple(f"{each}." for each in options.ignored_unowned_imports)
    return _Imports(
        tuple(
            Import(module, *at_top_level.get(module, where), module in at_top_level)
            for module, where in sorted(found.items())
            if module.partition(".")[0] not in excused and not f"{module}.".startswith(ignored)
        )
    )


def _loaded(project: BuiltProject) -> Iterator[str]:
    """Name a project's own package or else all that it has, and the modules of its scripts."""
    names = [name for name, _ in project.contents.code if name.endswith(".py")]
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
    have: Collection[str],
) -> Code:
    entries = {name: entry for each in shipments for name, entry in each.code.items()}
    modules = [name for name in entries if name.endswith(".py")]
    parsed = await MultiGet(Get(_Imports, _File(entries[name])) for name in modules)
    links = {path: to for each in shipments for path, to in each.links.items()}
    loaded = {
        module_of(links.get(word, word)) if word.endswith(".py") else word for word in command
    }
    loaded |= {f"{word}.__main__" for word in loaded}
    paths, installed, known = set(entries), dict[str, set[str]](), await all_projects()
    for shipment in shipments:
        # The packages of an application that pip cannot install.
        names = {path: name for name, path in shipment.origins.items()}
        files = (
            t[PythonSourceField].file_path
            for t in shipment.targets
            if t.has_field(PythonSourceField)
        )
        own = [names[p] for p in files if p in names and (h := known.holding(p)) and not h.is_built]
        loaded |= outermost_modules(n for n in own if n.endswith("/__init__.py")) - STRAYS
        for project in shipment.projects:
            paths.update(project.contents.installed)
        for project in shipment.whole:
            loaded.update(_loaded(project))
            extras = _from_extras(project, locked, have)
            installed |= {name: extras for name, _ in project.contents.code}
    return Code(
        paths, {name: each.statements for name, each in zip(modules, parsed)}, loaded, installed
    )


async def check_shipped_imports(
    user: Address,
    shipments: Sequence[Shipment],
    command: Iterable[str],
    locked: LockedStack,
    available: Collection[str],
    contents: Contents,
) -> None:
    """`available` names the packages that ship, and `contents` says what they provide."""
    stack, closure = locked.stack, [target for each in shipments for target in each.targets]
    await check_imports(user, closure, stack, available, contents)
    origins = {name: path for each in shipments for name, path in each.origins.items()}
    code = await _code(shipments, command, locked, available)

    @cache
    def is_provided(module: str) -> bool:
        return bool(contents.providing(module)) or package_for(module, stack) in available

    if not any(code.unmet(is_provided, lambda _: "")):
        return
    # Of the code that `dependencies` names, even the imports within functions must be met.
    certain = await certain_imports(user, closure)
    names = {path: name for name, path in origins.items()}
    files = {each.origin.rpartition(":")[0] for each in certain}
    named = [module_of(names[path]) for path in files & names.keys()]
    code = replace(code, loaded={*code.loaded, *named})
    strict = {(each.origin.rpartition(":")[0], each.module) for each in certain if each.unowned}

    pins = locked.slicer.packages.values()
    others = [pin for pin in pins if pin.name not in available and not pin.needs_build]
    for_tests = await contents_of(await installable_of(locked, others))
    scripts = set[str]().union(*(each.scripts for each in shipments))  # Nothing need run these.
    places: dict[tuple[str, str], list[str]] = {}
    for each in code.unmet(is_provided, lambda m: next(iter(for_tests.providing(m)), "")):
        path, statement = origins.get(each.file, each.file), each.statement
        place = f"{path}:{statement.line}"
        if each.is_fatal or ((path, statement.module) in strict and not statement.is_guarded):
            raise GussetError(f"{user}: {place} imports {_refusal(each, locked)}\n{ESCAPE}")
        if each.file not in scripts and (each.for_tests or not statement.is_guarded):
            heading = _GUARDED if statement.is_guarded else _OPTIONAL
            places.setdefault((heading, statement.module.partition(".")[0]), []).append(place)
    for (heading, module), found in places.items():
        text = heading.format(user=user).replace("{", "{{").replace("}", "}}")
        await post(text, f"- {module}: {first_few(list(dict.fromkeys(found)), 2)}")


def _refusal(unmet: Unmet, locked: LockedStack) -> str:
    module, stack = unmet.statement.module, locked.stack
    if unmet.for_tests:
        return (
            f"{module}, but the stack {stack.address} has {unmet.for_tests} only for tests.\nAdd "
            f"it to the project's dependencies or the stack's `requirements`, then run "
            f"{stack.lock_command}"
        )
    return (
        f"{module}, which is neither in the stack {stack.address} nor among the code that ships.\n"
        f"If it is a package, add it to the stack's `requirements`, then run {stack.lock_command}\n"
        "If it is your own code, give it a python_sources() target."
    )
