"""Which files pytest would collect, and which `accelerator_tests` without `sources` has each.

This reads only settings and files, since listing targets must not need a stack. pytest has the last
word when the test runs: see `testing/pytest_share.py`.
"""

from __future__ import annotations

import glob
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from pants.engine.internals.native_engine import FilespecMatcher
from pants.engine.internals.target_adaptor import TargetAdaptor
from pants.engine.rules import rule
from pants.option.global_options import GlobalOptions
from pants.util.dirutil import group_by_dir
from pants.util.frozendict import FrozenDict

from gusset.backend import engine
from gusset.backend.command_line import NamedTests
from gusset.backend.inputs.file_names import FileNames
from gusset.backend.inputs.ownership import Ownership, declared_in, has_an_address
from gusset.backend.inputs.pytest_config import collection_for, with_arguments
from gusset.backend.patterns import Patterns
from gusset.backend.targets.projects import PythonProject
from gusset.backend.targets.tests import AcceleratorTests, TestSourcesField
from gusset.backend.versions import Get, MultiGet
from gusset.inference.paths import ancestors, is_in_a_template, parent, within
from gusset.model.tests.collection import NEVER_IMPORTED, SETTINGS_FILES, Collection

T = TypeVar("T")

NOT_COLLECTED = "not_collected"  # The name of `tailor`'s target for files only named like tests.
_FOR_MODULES = ("python_source", "python_sources", "python_test_utils")
_DOCTEST = rb"(?m)^\s*([rR]?[\"']{3})?>>> "
_HOOK = rb"(?m)^\s*(def )?pytest_collect_file\b"
_NAMED_LIKE_TESTS = FilespecMatcher([f"**/{each}" for each in TestSourcesField.default], [])


@dataclass(frozen=True)
class Cover:
    """The files of one `accelerator_tests` that has no `sources`."""

    named: tuple[str, ...] = ()  # By the default of `sources`, or on the command line.
    # By pytest's search: each with the directory where that starts.
    found: tuple[tuple[str, str], ...] = ()
    # Each conftest.py that collects other files, with globs of the directories that it is run on.
    hooks: tuple[tuple[str, tuple[str, ...]], ...] = ()
    modules: tuple[str, ...] = ()  # A project's files that are only named like tests.


@dataclass(frozen=True)
class Discovery:
    covers: FrozenDict[tuple[str, str], Cover]  # By directory and name.
    unowned: tuple[str, ...]  # Tests that no target has.


@dataclass(frozen=True)
class CoverRequest:
    directory: str
    name: str


@dataclass(frozen=True)
class _ContentSearch:
    pattern: bytes
    paths: tuple[str, ...]


@dataclass(frozen=True)
class _Matching:
    paths: tuple[str, ...]


@rule
async def search_contents(request: _ContentSearch) -> _Matching:
    contents = await engine.contents(await engine.globbed(map(glob.escape, request.paths)))
    return _Matching(tuple(p for p in contents if re.search(request.pattern, contents[p])))


async def _containing(pattern: bytes, paths: Iterable[str]) -> set[str]:
    """Search files by directory, so that an edit has only its own read again."""
    found = await MultiGet(
        Get(_Matching, _ContentSearch(pattern, tuple(posixpath.join(d, n) for n in sorted(names))))
        for d, names in group_by_dir(paths).items()
    )
    return {path for each in found for path in each.paths}


def _nearest(by_directory: Mapping[str, T], directory: str) -> str | None:
    return next((each for each in (directory, *ancestors(directory)) if each in by_directory), None)


async def _searches(
    paths: Sequence[str], covers: Iterable[str], projects: Mapping[str, object]
) -> dict[str, Collection]:
    """Find the directories where someone would start pytest, and what it would search there."""
    with_settings = {parent(path) for path in paths if posixpath.basename(path) in SETTINGS_FILES}
    starts, found = {"", *covers}, dict[str, Collection]()
    for directory in sorted(starts.union(projects, filter(has_an_address, with_settings))):
        outer = found.get(_nearest(found, directory) or "", Collection())
        if directory in projects:  # `testpaths` seldom names all of a monorepo's projects.
            outer = replace(outer, testpaths=())
        if directory in starts or outer.enters(directory) or outer.testpaths_within(directory):
            # Reading settings is slow, and most directories have none.
            own = await collection_for(_nearest(dict.fromkeys(with_settings), directory) or "")
            if own.root == directory or directory in starts or directory in projects:
                found[directory] = own.started_in(directory)
    return found


@dataclass(frozen=True)
class _Owned:
    """The files that targets name."""

    modules: frozenset[
        str
    ]  # By a `python_sources`, which does not keep pytest from their doctests.
    not_tests: frozenset[str]  # Those of them that someone wrote down.
    others: frozenset[str]


def _is_a_cover(target: TargetAdaptor) -> bool:
    return target.type_alias == AcceleratorTests.alias and "sources" not in target.kwargs


def _owned(
    declared: Mapping[str, list[TargetAdaptor]], paths: Sequence[str], ownership: Ownership
) -> _Owned:
    modules, not_tests, others = set[str](), set[str](), set[str]()
    for directory, targets in declared.items():
        for target in (each for each in targets if not _is_a_cover(each)):
            named = ownership.named(directory, target, within(paths, directory))
            (modules if target.type_alias in _FOR_MODULES else others).update(named)
            if "sources" in target.kwargs and not (target.name or "").startswith(NOT_COLLECTED):
                not_tests.update(named)
    return _Owned(frozenset(modules), frozenset(not_tests), frozenset(others))


async def _collected(
    paths: Iterable[str], owned: _Owned, searches: Mapping[str, Collection], arguments: list[str]
) -> Cover:
    tests, doctests, conftests = {}, {}, {}
    for directory, names in group_by_dir(set(paths) - owned.others).items():
        start = _nearest(searches, directory) or ""
        search = with_arguments(searches[start], arguments) if arguments else searches[start]
        for path in (posixpath.join(directory, name) for name in names):
            if search.collects(path) and path not in owned.not_tests:
                tests[path] = start
            elif search.runs_doctests_of(path):
                doctests[path] = start
        if "conftest.py" in names:
            whole = [glob.escape(directory)] if search.enters(directory) else []
            conftests[posixpath.join(directory, "conftest.py")] = tuple(
                search.testpaths_within(directory) or whole
            )
    tests.update((path, doctests[path]) for path in await _containing(_DOCTEST, doctests))
    with_hooks = await _containing(_HOOK, (path for path in conftests if conftests[path]))
    above = set(map(parent, with_hooks))
    outermost = (path for path in with_hooks if above.isdisjoint(ancestors(path)[1:]))
    hooks = tuple((path, conftests[path]) for path in sorted(outermost))
    return Cover(found=tuple(sorted(tests.items())), hooks=hooks)


def _by_cover(
    paths: Iterable[str], covers: Mapping[str, object], ownership: Ownership
) -> dict[str | None, set[str]]:
    found: dict[str | None, set[str]] = {}
    for directory, names in group_by_dir(paths).items():
        cover = _nearest(covers, directory)
        may_cover = cover == directory or ownership.may_cover(directory)
        for name in names:
            key = cover if may_cover and has_an_address(name) else None
            found.setdefault(key, set()).add(posixpath.join(directory, name))
    return found


def _arguments(target: TargetAdaptor) -> list[str]:
    given = target.kwargs.get("args")
    return list(map(str, given)) if isinstance(given, (list, tuple)) else []


@rule
async def discover_tests(
    names: FileNames, ownership: Ownership, named: NamedTests, options: GlobalOptions
) -> Discovery:
    paths = [path for path in names.paths if not is_in_a_template(path)]
    build_files = set(paths).difference(Patterns(options.build_patterns).unmatched(paths))
    declared = await declared_in(sorted(set(map(parent, build_files))))
    covers = {d: some for d in declared if (some := list(filter(_is_a_cover, declared[d])))}
    projects = {d: t for d in declared for t in declared[d] if t.type_alias == PythonProject.alias}
    searches, owned = await _searches(paths, covers, projects), _owned(declared, paths, ownership)
    like_tests = set(_NAMED_LIKE_TESTS.matches(paths))
    asked_for = {p for p in named.files if posixpath.basename(p) not in NEVER_IMPORTED}
    asked_for -= owned.others | build_files
    by_cover, found = _by_cover(paths, covers, ownership), {}

    for directory, targets in covers.items():
        own, search = by_cover.get(directory, set()), searches[directory]
        # In the directory of its settings, pytest itself goes by those.
        has_settings = search.root == directory and search.testpaths + search.ignored
        by_name = {p for p in like_tests & own if parent(p) == directory and not has_settings}
        for target in targets:
            cover = await _collected(own - by_name, owned, searches, _arguments(target))
            others = own.difference(dict(cover.found))
            modules = (others & like_tests) - by_name - owned.modules - owned.others
            in_projects = (p for p in modules if _nearest(projects, parent(p)) is not None)
            found[directory, target.name or posixpath.basename(directory)] = replace(
                cover,
                named=tuple(sorted(by_name | (asked_for & others))),
                modules=tuple(sorted(in_projects)) if target is targets[0] else (),
            )

    uncovered = by_cover.get(None, set())
    # pytest does not hold a file that it is given against `testpaths`.
    for directory in set(map(parent, asked_for & uncovered)):
        search = searches[_nearest(searches, directory) or ""]
        searches[directory] = replace(search, testpaths=(), norecursedirs=(), ignored=())
    left = await _collected(uncovered, owned, searches, [])
    unowned = sorted({*dict(left.found), *dict(left.hooks)})
    return Discovery(FrozenDict(sorted(found.items())), tuple(unowned))


@rule
def find_cover(request: CoverRequest, discovery: Discovery) -> Cover:
    return discovery.covers.get((request.directory, request.name), Cover())
