"""Refusing to ship files that git does not have, or more data than anyone asked for."""

import stat
from collections.abc import Collection, Iterable
from pathlib import Path

from pants.build_graph.address import Address

from gusset.backend.data_files import file_at
from gusset.backend.notices import post
from gusset.backend.versions import Get
from gusset.backend.working_tree import WorkingTree
from gusset.errors import GussetError
from gusset.files import size_text
from gusset.inference import data
from gusset.inference.projects import DECLARATIONS
from gusset.model import limits
from gusset.quoting import first_few

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LARGEST_POINTER = 1024
_UNTRACKED = "Shipped, although git does not track them:"
_SHOWN = 20


def _listed(paths: Iterable[str]) -> str:
    return "  " + first_few(sorted(paths), _SHOWN, "\n  ", "\n  ")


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
    real = {each for path in paths for each in (path, tree.real_path(path))} & tree.files.keys()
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
        await post(_UNTRACKED, f"- {path}")
    return untracked
