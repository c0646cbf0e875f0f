"""Gives each directory of a `python_project` the targets that `tailor` would write for its modules.

Pants asks for a directory's synthetic targets before it parses the BUILD files there. So this gives
it a placeholder, and replaces that once the declared targets are known.
"""

from __future__ import annotations

import glob
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

from pants.backend.python.target_types import (
    PythonSourcesGeneratorTarget,
    PythonTestUtilsGeneratorTarget,
)
from pants.engine.fs import PathGlobs
from pants.engine.internals.mapper import AddressFamily, AddressMap
from pants.engine.internals.synthetic_targets import (
    SyntheticAddressMap,
    SyntheticAddressMaps,
    SyntheticTargetsRequest,
    SyntheticTargetsSpecPaths,
)
from pants.engine.internals.target_adaptor import TargetAdaptor
from pants.engine.rules import rule

from gusset.backend import engine
from gusset.backend.inputs.file_names import FileNames
from gusset.backend.inputs.ownership import IMPLIED, Ownership, declared_in, has_an_address
from gusset.backend.targets.projects import PythonProject
from gusset.backend.versions import classify_source_files
from gusset.inference.data import PYTHON
from gusset.inference.paths import ancestors, parent

_PLACEHOLDER = "gusset-implied"
_create = AddressFamily.create


@dataclass(frozen=True)
class _Candidates:
    paths: tuple[str, ...]  # A directory's Python files that no target above it names.
    is_in_a_project: bool  # One above it.
    ownership: Ownership


@dataclass(frozen=True)
class DirectoriesRequest:
    pass


@dataclass(frozen=True)
class ImpliedTargetsRequest(SyntheticTargetsRequest):
    path: str = SyntheticTargetsRequest.REQUEST_TARGETS_PER_DIRECTORY
    spec_paths_request = DirectoriesRequest


@rule
def list_directories(_: DirectoriesRequest, names: FileNames) -> SyntheticTargetsSpecPaths:
    python = (path for path in names.paths if path.endswith(PYTHON))
    return SyntheticTargetsSpecPaths.from_paths(filter(has_an_address, set(map(parent, python))))


@rule
async def find_candidates(
    request: ImpliedTargetsRequest, ownership: Ownership
) -> SyntheticAddressMaps:
    directory = "" if request.path == "." else request.path
    globs = (posixpath.join(glob.escape(directory), f"*{suffix}") for suffix in PYTHON)
    (found,) = await engine.matching_paths(
        [PathGlobs(globs if ownership.may_cover(directory) else ())]
    )
    paths, is_in_a_project = set(filter(has_an_address, found.files)), False
    for above, targets in (await declared_in(ancestors(directory) if paths else ())).items():
        is_in_a_project |= any(target.type_alias == PythonProject.alias for target in targets)
        paths -= {path for each in targets for path in ownership.named(above, each, found.files)}
    candidates = _Candidates(tuple(sorted(paths)), is_in_a_project, ownership)
    placeholder = TargetAdaptor(_PLACEHOLDER, _PLACEHOLDER, IMPLIED, candidates=candidates)
    return SyntheticAddressMaps(
        [SyntheticAddressMap.create(posixpath.join(directory, IMPLIED), [placeholder])]
    )


def _implied(
    directory: str, candidates: _Candidates, declared: dict[str, TargetAdaptor], defaults: Any
) -> Iterator[TargetAdaptor]:
    is_a_project = any(target.type_alias == PythonProject.alias for target in declared.values())
    if not (is_a_project or candidates.is_in_a_project):
        return
    paths = set(candidates.paths)
    for target in declared.values():
        paths.difference_update(candidates.ownership.named(directory, target, candidates.paths))
    # Files that are named like tests are for `tests/discovery.py`, which knows pytest's settings.
    kinds, taken = classify_source_files(set(map(posixpath.basename, paths))), {"", *declared}
    for kind, usual, other in (
        (PythonSourcesGeneratorTarget, posixpath.basename(directory), "modules"),
        (PythonTestUtilsGeneratorTarget, "", "test_utils"),
    ):
        if files := tuple(map(glob.escape, sorted(kinds[kind]))):
            names = chain([usual, other], (f"{other}{number}" for number in count()))
            taken.add(name := next(each for each in names if each not in taken))
            fields = {**defaults.get(kind.alias, {}), "sources": files}
            origin = f"the python_project above {directory or 'the top directory'}"
            yield TargetAdaptor(kind.alias, name, origin, **fields)


def _create_with_implied(spec_path: str, address_maps: Iterable[AddressMap], **more: Any) -> Any:
    maps = list(address_maps)
    own = [each for each in maps if _PLACEHOLDER not in each.name_to_target_adaptor]
    declared = {name: target for m in own for name, target in m.name_to_target_adaptor.items()}
    for placeholder in (each for each in maps if each not in own):
        candidates = placeholder.name_to_target_adaptor[_PLACEHOLDER].kwargs["candidates"]
        implied = _implied(parent(placeholder.path), candidates, declared, more["defaults"])
        own.append(AddressMap.create(placeholder.path, implied))
    return _create(spec_path, own, **more)


def apply() -> None:
    AddressFamily.create = staticmethod(_create_with_implied)  # type: ignore[method-assign,assignment]


EXTRA_RULES = [*ImpliedTargetsRequest.rules()]
