"""Putting the files that projects' builds made among the repository's own."""

import glob
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pants.engine.fs import Digest, Directory
from pants.source.source_root import AllSourceRoots

from gusset.backend import engine
from gusset.backend.inputs.inference import FirstParty
from gusset.backend.inputs.project_builds import BuiltProject
from gusset.backend.inputs.projects import all_projects
from gusset.backend.versions import Get
from gusset.backend.working_tree import WorkingTree
from gusset.files import directories_of
from gusset.inference.data import FileIndex
from gusset.model import codec
from gusset.model.projects import GENERATED, placed_files
from gusset.model.stacks.stack import Stack

# What a wheel's missing __init__.py amounts to: the package goes on elsewhere on the path.
_OPEN_PACKAGE = b'__path__ = __import__("pkgutil").extend_path(__path__, __name__)\n'


async def with_generated_files(files: Digest, projects: Collection[BuiltProject]) -> Digest:
    """Add what builds made to some of the repository's files, in the place of any older ones."""
    if not projects:
        return files
    # Without an __init__.py, pytest would give the tests in such a package other names.
    open_packages = {path: _OPEN_PACKAGE for each in projects for _, path in each.namespaces}
    generated = await engine.merged(
        await engine.created(open_packages), *(each.generated for each in projects)
    )
    made = set((await engine.snapshot(generated)).files)
    stale = made.union(*(each.leftovers for each in projects))
    if stale and not stale.isdisjoint((snapshot := await engine.snapshot(files)).files):
        entries = await engine.entries(files)
        kept = (entries[path] for path in entries if path not in stale)
        files = await engine.written((*kept, *map(Directory, snapshot.dirs)))
    # No target owns a package's __init__.py while that is empty and alone.
    markers = {f"{each}/__init__.py" for each in directories_of(made)} - stale
    markers = markers & (await Get(FileIndex)).python - (await Get(FirstParty)).owners.keys()
    return await engine.merged(
        files, generated, await engine.globbed(map(glob.escape, sorted(markers)))
    )


@dataclass(frozen=True)
class ForTheTree:
    """What `run` and `export` change in the working tree."""

    new: Digest  # Below GENERATED.
    obsolete: tuple[str, ...]  # They wrote these, and no build makes them now.
    tracked: tuple[str, ...]  # A build rewrites these, and they must stay as they are.
    first_roots: tuple[str, ...]  # Among `new`, and to come before the source roots.


async def for_the_working_tree(projects: Collection[BuiltProject]) -> ForTheTree:
    tree, known = await Get(WorkingTree), await all_projects()
    made = await engine.entries(await engine.merged(*(each.generated for each in projects)))
    existing = (path for path in made if path in tree.files and not path.endswith(".so"))
    tracked = tuple(path for path in existing if path not in tree.untracked)
    new = await engine.written(made[path] for path in made if path not in tracked)
    ours = {known.by_directory[each.project.directory] for each in projects}
    others = placed_files(Path(tree.root)).keys() - made.keys() - tree.files.keys()
    obsolete = tuple(sorted(path for path in others if known.holding(path) in ours))
    first_roots = []
    if names := sorted({name for each in projects for name, _ in each.namespaces}):
        first_roots.append(root := f".pants.d/gusset-namespaces-{codec.digest(names)[:8]}")
        new = await engine.merged(
            new, await engine.created({f"{root}/{n}": _OPEN_PACKAGE for n in names})
        )
    return ForTheTree(await engine.prefixed(new, GENERATED), obsolete, tracked, tuple(first_roots))


async def roots_on(stack: Stack, roots: AllSourceRoots) -> list[str]:
    """List the source roots, without links and without those of other stacks' projects."""
    tree, known = await Get(WorkingTree), await all_projects()
    listed = {each.directory for each in stack.choice.projects}
    others = {each for each in known.built if listed and each.spec.directory not in listed}
    paths = (each.path for each in roots if tree.real_path(each.path) == each.path)
    return sorted(path for path in paths if known.holding(f"{path}/_") not in others)
