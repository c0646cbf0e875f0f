"""Refusing to ship files that git does not have, or more data than anyone asked for."""

import stat
from collections.abc import Collection, Iterable
from pathlib import Path

from pants.build_graph.address import Address

from gusset.backend import engine
from gusset.backend.inputs.data_files import file_at
from gusset.backend.inputs.project_builds import BuiltProject
from gusset.backend.notices import post_now
from gusset.backend.stacks.builds import local_sources
from gusset.backend.versions import Get
from gusset.backend.working_tree import WorkingTree
from gusset.errors import GussetError
from gusset.files import size_text
from gusset.inference import data
from gusset.inference.paths import ancestors
from gusset.inference.projects import DECLARATIONS
from gusset.model import limits
from gusset.model.builds import LOCAL_SOURCES
from gusset.model.stacks.stack import Stack
from gusset.quoting import first_few

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LARGEST_POINTER = 1024
_UNTRACKED = "Shipped, although git does not track them:"
_SHOWN = 20


def _listed(paths: Iterable[str]) -> str:
    return "  " + first_few(sorted(paths), _SHOWN, "\n  ", "\n  ")


async def check_whole(
    user: Address, projects: Iterable[BuiltProject], wanted: Iterable[str] = ()
) -> None:
    """Refuse a checkout that lacks `wanted` files, or a part of a project's packages."""
    packages = {package for project in projects for package in project.packages}
    absent = (await Get(WorkingTree)).absent
    if lacking := {*wanted, *(path for path in absent if packages.intersection(ancestors(path)))}:
        raise GussetError(
            f"{user} needs files that git has, and that are not checked out:\n{_listed(lacking)}\n"
            "Run `git submodule update --init --recursive`, or `git sparse-checkout disable`."
        )


def check_sizes(user: Address, paths: Collection[str], tree: WorkingTree) -> None:
    sizes = {path: file_at(tree, path).status.size for path in paths}
    large = [path for path in sizes if sizes[path] > limits.SHIPPED_FILE.value]
    if large or sum(sizes.values()) > limits.SHIPPED_DATA.value:
        largest = sorted(large or sizes, key=sizes.__getitem__)[-_SHOWN:]
        raise GussetError(
            f"{user} would get more data than travels by itself, which is "
            f"{size_text(limits.SHIPPED_FILE.value)} a file and "
            f"{size_text(limits.SHIPPED_DATA.value)} in all. The largest files:\n"
            f"{_listed(f'{path} ({size_text(sizes[path])})' for path in largest)}\n"
            "To have a file, put a files() or resources() target for it in `dependencies`. To do "
            "without, match it in `exclude_data`."
        )


async def check_origins(user: Address, paths: Iterable[str], declared: Collection[str]) -> set[str]:
    """Refuse to ship untracked data or an LFS pointer. Returns the untracked files that ship."""
    tree = await Get(WorkingTree)
    if tree.refusal:
        raise GussetError(f"{user}: Gusset ships only what git has, and {tree.refusal}")
    real = {name for path in paths for name in (path, tree.real_path(path))} & tree.files.keys()
    real = {path for path in real if not path.endswith((".gitignore", ".gitattributes"))}
    others = {path for path in real if not path.endswith((*data.PYTHON, *DECLARATIONS))}
    if stray := (others & tree.untracked).difference(declared):
        raise GussetError(
            f"{user} would be made from files that git does not track:\n{_listed(stray)}\n"
            "To ship one, run `git add` on it. Otherwise ignore it, in .gitignore."
        )
    small = (
        path
        for path in others
        if tree.files[path].size < _LARGEST_POINTER and stat.S_ISREG(tree.files[path].mode)
    )
    if pointers := [p for p in small if Path(tree.root, p).read_bytes().startswith(_LFS_POINTER)]:
        raise GussetError(
            f"{user} would be made from pointers of Git LFS, in the place of these files:\n"
            f"{_listed(pointers)}\nRun `git lfs pull`, or give actions/checkout `lfs: true`."
        )
    untracked = real & (tree.untracked | tree.taken_back)
    for path in untracked:
        await post_now(_UNTRACKED, f"- {path}")
    return untracked


async def check_local_sources(user: Address, stack: Stack) -> set[str]:
    """Do as `check_origins` for the repository's files from which a stack builds packages."""
    files = await engine.snapshot(await local_sources(stack.local_sources))
    paths = (path.removeprefix(f"{LOCAL_SOURCES}/") for path in files.files)
    return await check_origins(user, paths, declared=())
