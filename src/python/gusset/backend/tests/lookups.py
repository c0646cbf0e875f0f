"""Holding what a test looked for against what the stack and the repository could have given it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pants.backend.python.target_types import PythonSourceField
from pants.base.build_environment import get_buildroot
from pants.build_graph.address import Address
from pants.engine.internals.native_engine import FilespecMatcher
from pants.engine.rules import rule
from pants.engine.target import Target

from gusset.backend import engine
from gusset.backend.inputs.imports import lacks
from gusset.backend.inputs.inference import FirstParty
from gusset.backend.inputs.own_code import OwnCode
from gusset.backend.notices import post
from gusset.backend.versions import Get
from gusset.inference.data import FileIndex
from gusset.inference.modules import files_of
from gusset.inference.paths import is_within, parent
from gusset.model.findings import Findings, Lookups
from gusset.model.stacks.contents import Provider
from gusset.model.stacks.pins import canonical_name
from gusset.model.stacks.stack import Stack

_UNSEEN = (
    "Warning: these tests listed files, and did not get all that the repository has there. If they "
    "need those, put their files() or python_sources() target in `dependencies`:"
)
_AT_EVERY_START = {"sitecustomize", "usercustomize"}


@dataclass(frozen=True)
class MatchesRequest:
    modules: tuple[str, ...]
    packages: tuple[str, ...]
    globs: tuple[str, ...]


@dataclass(frozen=True)
class Matches:
    """The repository's files that answer a test's lookups."""

    modules: tuple[tuple[str, str, Address | None], ...]  # Path, name and owner.
    listed: tuple[str, ...]


def beyond_the_slice(lookups: Lookups, outside: Iterable[Provider]) -> str:
    """Describe something that a test looked for, which its stack has and its slice lacks."""
    distributions = set(map(canonical_name, lookups.distributions))
    for each in outside:
        for module in filter(each.provides, (*lookups.modules, *filter(None, lookups.installed))):
            return f"the module {module}, which is in {each.package}"
        if each.package in distributions:
            return f"the distribution {each.package}, or one of its scripts"
        for group in sorted(set(lookups.groups).intersection(each.groups)):
            return f"entry points of {group}, and {each.package} has some"
        if "" in lookups.installed:
            return "all that is installed"
    return ""


@rule
def find_matches(request: MatchesRequest, ours: FirstParty, layout: FileIndex) -> Matches:
    modules, roots = ours.modules, {"", *ours.modules.source_roots}
    sought = {
        path: module
        for module in set(request.modules) - _AT_EVERY_START
        for root in roots
        for path in layout.python.intersection(files_of(module, root))
    }
    for directory in request.packages:
        for path in modules.below(directory):
            if parent(path.removesuffix("/__init__.py")) == directory:
                sought[path] = modules.names[path]
    listed = []
    for pattern in request.globs:
        with suppress(ValueError):  # It is no pattern to Pants.
            matcher = FilespecMatcher([pattern], [])
            listed += matcher.matches([*layout.data, *layout.kept_back, *modules.below("")])
    return Matches(
        tuple((path, sought[path], ours.owners.get(path)) for path in sorted(sought)),
        tuple(sorted(set(listed))),
    )


@dataclass(frozen=True)
class Explanation:
    error: str = ""  # It fails the test, whatever its cases did.
    hints: tuple[str, ...] = ()


async def explain(
    test: Address, closure: Sequence[Target], stack: Stack, code: OwnCode, findings: Findings
) -> Explanation:
    lookups, errors, ours = findings.lookups, [], set()
    missing = [name for name, _ in findings.missing_modules]
    request = MatchesRequest(
        tuple(sorted({*lookups.modules, *missing})), lookups.packages, lookups.globs
    )
    matches = await Get(Matches, MatchesRequest, request)
    for path, module, owner in matches.modules:
        if path in code.sources or (owner and await _is_refused(closure, module, owner)):
            continue
        ours.add(module)
        fix = f'add "{owner or path}" to the test\'s `dependencies`'
        if not owner:
            fix = (
                f"run ./pants tailor :: to give the file a target, and if need be {fix}. If "
                "git ignores it, first take that back with `!` in [GLOBAL].pants_ignore"
            )
        errors.append(
            f"The test looked for your module {module}, and did not have it: nothing that it "
            f"imports names {path}.\nTo give it that, {fix}."
        )
    given = {*code.sources, *code.data, *code.left_out} if matches.listed else ()
    if unseen := [path for path in matches.listed if path not in given]:
        more = f" and {len(unseen) - 1:,} more" if unseen[1:] else ""
        await post(_UNSEEN, f"- {test} lacked {unseen[0]}{more}")
    return Explanation("\n".join(errors[:5]), tuple(_hints(stack, findings, ours)))


async def _is_refused(closure: Sequence[Target], module: str, owner: Address) -> bool:
    """Whether code does without a module on purpose, by `!` in `dependencies` or a comment."""
    waived = re.compile(rf"\b{re.escape(module.rpartition('.')[2])}\b.*# pants: no-infer-dep")
    for target in (each for each in closure if each.has_field(PythonSourceField)):
        ignores = (await engine.explicit_dependencies(target)).ignores
        if owner in ignores or owner.maybe_convert_to_target_generator() in ignores:
            return True
        if waived.search(await engine.source_text(target[PythonSourceField])):
            return True
    return False


def _hints(stack: Stack, findings: Findings, ours: set[str]) -> Iterator[str]:
    for module, origin in findings.missing_modules:
        if module not in ours:
            yield (
                f"{lacks(f'{origin} imports {module}', stack, module)}\nIf it is your own code, "
                "put its target in the test's `dependencies`."
            )
    for path in findings.missing_files:
        if not is_within(path, "..") and os.path.exists(os.path.join(get_buildroot(), path)):
            yield (
                f"The repository has {path}, but the test did not get it: only some data travels "
                "with code by itself.\nGive it a files() target, and put that in the test's "
                "`dependencies`."
            )
