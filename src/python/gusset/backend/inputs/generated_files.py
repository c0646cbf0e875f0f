"""Putting the files that projects' builds made among the repository's own."""

import glob
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pants.engine.fs import Digest, Directory

from gusset.backend import engine
from gusset.backend.inputs.inference import FirstParty
from gusset.backend.inputs.project_builds import BuiltProject
from gusset.backend.inputs.projects import all_projects
from gusset.backend.versions import Get
from gusset.backend.working_tree import WorkingTree
from gusset.files import directories_of
from gusset.inference.data import FileIndex
from gusset.model.projects import GENERATED, placed_files


async def with_generated_files(files: Digest, projects: Collection[BuiltProject]) -> Digest:
    """Add what builds made to some of the repository's files, in the place of any older ones."""
    if not projects:
        return files
    generated = await engine.merged(*(each.generated for each in projects))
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


async def for_the_working_tree(projects: Collection[BuiltProject]) -> ForTheTree:
    tree, known = await Get(WorkingTree), await all_projects()
    made = await engine.entries(await engine.merged(*(each.generated for each in projects)))
    existing = (path for path in made if path in tree.files and not path.endswith(".so"))
    tracked = tuple(path for path in existing if path not in tree.untracked)
    new = await engine.written(made[path] for path in made if path not in tracked)
    ours = {known.by_directory[each.project.directory] for each in projects}
    others = placed_files(Path(tree.root)).keys() - made.keys() - tree.files.keys()
    obsolete = tuple(sorted(path for path in others if known.holding(path) in ours))
    return ForTheTree(await engine.prefixed(new, GENERATED), obsolete, tracked)
