"""The repository's files that go into an image or a PEX file, each at its path there."""

from __future__ import annotations

import stat
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from pants.backend.python.target_types import PythonSourceField
from pants.build_graph.address import Address
from pants.engine.fs import FileEntry
from pants.engine.target import Target

from gusset.backend import engine
from gusset.backend.images.shipping_checks import check_origins, check_sizes, check_whole
from gusset.backend.inputs.closures import closure_of
from gusset.backend.inputs.data_files import DataFile, Files, file_at, inspected, read_files
from gusset.backend.inputs.inference import FirstParty, code_of, uses_of
from gusset.backend.inputs.project_builds import BuiltProject, built, built_for
from gusset.backend.inputs.projects import OwnFiles, all_projects
from gusset.backend.notices import post_now
from gusset.backend.patterns import Patterns, literal
from gusset.backend.targets.projects import BuildField, PackagesField, PythonProject
from gusset.backend.versions import Get
from gusset.backend.working_tree import WorkingTree
from gusset.errors import GussetError
from gusset.files import decode_leniently, directories_of
from gusset.inference import data, repository_files
from gusset.inference.data import FileIndex
from gusset.inference.paths import ancestors, is_within
from gusset.model import limits
from gusset.model.stacks.pins import canonical_name, name_of
from gusset.model.stacks.stack import Stack

_LEFT_OUT = (
    "Left out of {user}. To have a file, put a files() target for it in `dependencies`. To hear no "
    "more of one, match it in `exclude_data`:"
)
_SHOWN = 20


@dataclass
class Shipment:
    """Keys are paths from the directory that holds the code. Other paths are the repository's."""

    targets: list[Target] = field(default_factory=list)
    projects: tuple[BuiltProject, ...] = ()  # Those whose metadata it has.
    whole: tuple[BuiltProject, ...] = ()  # Those of which it has every file.
    code: dict[str, FileEntry] = field(default_factory=dict)
    # What `repository_files` adds to the code: data, and links to directories.
    data: dict[str, FileEntry] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    scripts: set[str] = field(default_factory=set)  # The Python files that it adds.
    origins: dict[str, str] = field(default_factory=dict)
    undeclared: set[str] = field(default_factory=set)  # The data that no target owns.
    untracked: set[str] = field(default_factory=set)

    @property
    def namespaces(self) -> set[str]:
        """The __init__.py files that its projects' wheels leave out."""
        return {path for project in self.projects for _, path in project.namespaces}


async def _with_required(
    projects: Iterable[BuiltProject], stack: Stack
) -> tuple[BuiltProject, ...]:
    """Add the repository's other projects that these require, as pip would install them."""
    known, found = await all_projects(), list(projects)
    for project in found:  # It grows meanwhile.
        required = (
            text for text in project.contents.requires if "extra" not in text.partition(";")[2]
        )
        names = set(map(name_of, required))
        others = (each for each in known.built if canonical_name(each.spec.name) in names)
        found += (each for each in await built(others, stack) if each not in found)
    return tuple(found)


async def _gather(
    user: Address, roots: Sequence[Address], stack: Stack
) -> tuple[Shipment, dict[str, str]]:
    """Follow the roots, taking for a project's code what its wheel has. Returns those files too."""
    allowed = set(await closure_of([user]))
    ours, known = await Get(FirstParty), await all_projects()
    closure = [target for target in await closure_of(roots) if target in allowed]
    named = [t for t in closure if isinstance(t, PythonProject) and t[BuildField].value]
    whole = await built((known.by_directory[t.spec().directory] for t in named), stack)
    whole = await _with_required(whole, stack)
    members = {name: path for project in whole for name, path in project.contents.code}
    if named:
        starts, taken_out = set(roots) - {target.address for target in named}, set[Address]()
        for target in named:
            code, graph = set(await code_of(target)), set(await engine.dependencies(target))
            explicit = (await engine.explicit_dependencies(target)).includes
            starts |= graph if target[PackagesField].value else (graph - code) | set(explicit)
            taken_out |= code - {each.address for each in allowed}  # With `!` or `!!`.
        members = {n: path for n, path in members.items() if ours.owners.get(path) not in taken_out}
        starts.update(filter(None, map(ours.owners.get, members.values())))
        closure = [target for target in await closure_of(sorted(starts)) if target in allowed]
    projects = tuple(dict.fromkeys((*whole, *await built_for(closure, stack))))
    return Shipment([*closure, *named], projects, whole), members


async def _data_of(
    targets: Sequence[Target], roots: Collection[str], only_named: Collection[str]
) -> dict[str, str]:
    """Find the data within the packages of some code. For `only_named` files, what they name."""
    layout, files, found = await Get(FileIndex), await Get(Files), dict[str, str]()
    by_anchor = {}
    for target, uses in (await uses_of(targets)).items():
        above = ancestors(path := target[PythonSourceField].file_path)
        if depth := next((n for n, each in enumerate(above) if (each or ".") in roots), 0):
            for anchor in (each for each in uses.anchors if each.whole or path not in only_named):
                if is_within(anchor.path, above[depth - 1]):
                    by_anchor[anchor] = above[depth]
    tree = await Get(WorkingTree)
    for anchor, root in by_anchor.items():
        paths = [path for path in layout.at(anchor) if inspected(tree.root, files.data[path])[0]]
        for path in (*paths, *layout.package_markers(anchor, paths)):
            found[path[len(root) :].lstrip("/")] = path
    return found


@lru_cache(maxsize=100_000)
def _holds_a_credential(root: str, file: DataFile) -> bool:
    is_small = file.status.size <= limits.SEARCHED_FILE.value
    return is_small and repository_files.holds_a_credential(Path(root, file.real).read_bytes())


async def _for_programs(paths: Iterable[str], excluded: Patterns) -> list[str]:
    """Choose the files that `COPY . .` would take, and that programs may use."""
    tree, ours, known = await Get(WorkingTree), await Get(FirstParty), await all_projects()
    kept = excluded.outside(paths)
    if ".dockerignore" in tree.files:
        text = decode_leniently(Path(tree.root, ".dockerignore").read_bytes())
        kept = Patterns(repository_files.dockerignore_patterns(text)).unmatched(kept)
    return repository_files.for_programs(kept, ours.modules.tests, known.by_directory)


async def _not_in_wheels(shipment: Shipment, paths: Collection[str]) -> set[str]:
    """Find the modules that a backend leaves out of its packages, and that no script imports."""
    packages = {each for project in shipment.whole for each in project.packages}
    code = {path for path in paths if path.endswith(data.PYTHON)}
    within = {path for path in code if packages.intersection(ancestors(path))}
    if left_out := within.difference(shipment.origins.values()):
        ours = await Get(FirstParty)
        scripts = sorted(filter(None, map(ours.owners.get, code - within)))
        return left_out - {ours.paths.get(each.address) for each in await closure_of(scripts)}
    return set()


def _looks_like_a_credential(tree: WorkingTree, path: str) -> bool:
    """An untracked file does not: packaging is to stop at that."""
    file = file_at(tree, path)
    is_named = any(map(repository_files.is_named_like_a_credential, (path, file.real)))
    is_stray = path in tree.untracked and not path.endswith(data.PYTHON)
    return not is_stray and (is_named or _holds_a_credential(tree.root, file))


async def _leave_out(user: Address, path: str, reason: str) -> None:
    await post_now(_LEFT_OUT.format(user=user), f"- {path} {reason}")


async def _entries(placed: Mapping[str, str], tree: WorkingTree) -> dict[str, FileEntry]:
    files = [file_at(tree, path) for path in set(placed.values())]
    found = await engine.entries(await read_files(tree.root, files))
    return {name: replace(found[path], path=name) for name, path in placed.items()}


async def _add_declared(shipment: Shipment) -> tuple[frozenset[str], tuple[str, ...]]:
    """Add the files that targets own. Returns their paths and their source roots."""
    sources = await engine.python_sources(shipment.targets)
    files, roots = sources.source_files, sorted(sources.source_roots, reverse=True)
    unrooted, left_out = set(files.unrooted_files), shipment.namespaces
    for path, entry in (await engine.entries(files.snapshot.digest)).items():
        # Of `files`, and of all else without a source root, the path stays.
        within = (root for root in roots if path.startswith(f"{root}/") and path not in unrooted)
        name = path.removeprefix(f"{next(within, '')}/")
        if path in left_out:
            continue
        if (
            shipment.code.setdefault(name, replace(entry, path=name)).file_digest
            != entry.file_digest
        ):
            raise GussetError(
                f"{shipment.origins[name]} and {path} would both be shipped as {name}. Rename one, "
                "or ship them apart."
            )
        shipment.origins[name] = path
    return frozenset(files.snapshot.files), sources.source_roots


async def _add_generated(shipment: Shipment) -> None:
    """Add what builds made, in the place of what other builds left in the working tree."""
    for project in shipment.projects:
        made = await engine.entries(project.generated)
        for name in [n for n, path in shipment.origins.items() if path in project.leftovers]:
            del shipment.origins[name]
            shipment.code.pop(name, None)
        for name, path in project.contents.code:
            if path in made:
                shipment.origins.pop(name, None)
                shipment.code[name] = replace(made[path], path=name)


async def _add_repository_files(user: Address, shipment: Shipment, excluded: Patterns) -> set[str]:
    """Add what `COPY . .` would, wherever no code is in the way. Returns the data among it."""
    tree, added = await Get(WorkingTree), set[str]()
    absent = await _for_programs(tree.absent, excluded)
    await check_whole(user, (), [path for path in absent if not path.endswith("/")])
    for path in absent:
        await _leave_out(user, path, "is a submodule that is not checked out")
    listed = {*(await Get(OwnFiles)).paths, *tree.unfollowable_links}
    paths = set(await _for_programs(listed, excluded))
    paths.difference_update(*(project.leftovers for project in shipment.projects))
    paths -= await _not_in_wheels(shipment, paths) | shipment.namespaces
    names = {*shipment.origins, *shipment.code}
    taken = names | directories_of(names)
    for path in (path for path in paths if shipment.origins.get(path, "") != path):
        if path in taken or not names.isdisjoint(ancestors(path)):
            if not any(path == at for each in shipment.projects for _, at in each.contents.code):
                await _leave_out(user, path, "has the name of other code there")
        elif (real := tree.real_path(path)) in tree.directories:
            shipment.links[path] = real
        elif real not in tree.files or not stat.S_ISREG(tree.files[real].mode):
            await _leave_out(user, path, "is a link to no file of the repository")
        elif _looks_like_a_credential(tree, path):
            await _leave_out(user, path, "looks like a credential")
        else:
            added.add(path)
    shipment.origins |= {path: path for path in added}
    shipment.scripts = {path for path in added if path.endswith(data.PYTHON)}
    return added - shipment.scripts


async def shipment_of(
    user: Address,
    roots: Sequence[Address],
    stack: Stack,
    exclude_data: Sequence[str],
    *,
    elsewhere: Iterable[str] = (),
    copies_all: bool = False,
    below: Collection[BuiltProject] = (),
) -> Shipment:
    """`elsewhere` are files that `extra_files` has, and `copies_all` is `repository_files`.

    `below` are the projects of the images that this one stands on.
    """
    tree, excluded = await Get(WorkingTree), Patterns([*exclude_data, *map(literal, elsewhere)])
    shipment, members = await _gather(user, roots, stack)
    known = (await all_projects()).by_directory
    again = await built((known[each.project.directory] for each in below), stack)
    compiled_anew = (each for each in again if each not in below)
    shipment.projects = tuple(dict.fromkeys((*shipment.projects, *compiled_anew)))
    declared, source_roots = await _add_declared(shipment)
    of_wheels = set(members.values())
    beside = await _data_of(shipment.targets, source_roots, of_wheels if copies_all else ())
    if copies_all:
        beside = {n: path for n, path in beside.items() if not _looks_like_a_credential(tree, path)}
    kept = {*excluded.outside(beside.values()), *Patterns(exclude_data).outside(of_wheels)}
    namespaces = shipment.namespaces
    for name, path in (beside | members).items():
        if (path in kept or path.endswith(data.PYTHON)) and path not in namespaces:
            shipment.origins.setdefault(name, path)
    await _add_generated(shipment)
    apart = await _add_repository_files(user, shipment, excluded) if copies_all else set()

    unread = {name: path for name, path in shipment.origins.items() if name not in shipment.code}
    shipment.undeclared = {path for path in unread.values() if not path.endswith(data.PYTHON)}
    read = (path for project in shipment.projects for path in project.contents.read)
    shipment.untracked = await check_origins(user, (*shipment.origins.values(), *read), declared)
    await check_whole(user, shipment.whole)
    check_sizes(user, shipment.undeclared - of_wheels - declared, tree)
    for name, entry in (await _entries(unread, tree)).items():
        (shipment.data if name in apart else shipment.code)[name] = entry
    return shipment


def data_lines(paths: Sequence[str], summary: str) -> list[str]:
    """List the shipped data files, for the output of `package`."""
    if not paths:
        return []
    more = [f"  and {len(paths) - _SHOWN:,} more, in {summary}"] if paths[_SHOWN:] else []
    heading = "Data that no target owns, which `exclude_data` can leave out:"
    return [heading, *(f"  {path}" for path in paths[:_SHOWN]), *more]
