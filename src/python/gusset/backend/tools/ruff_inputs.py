"""What ruff reads beside the files that it is given: its settings, and the shape of the tree."""

import glob
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pants.engine.fs import Digest, Directory, FileContent, PathGlobs
from pants.engine.rules import rule

from gusset.backend import engine
from gusset.backend.versions import Get
from gusset.files import decode_leniently
from gusset.inference.paths import ancestors, parent

_SETTINGS = ("pyproject.toml", "ruff.toml", ".ruff.toml", ".gitignore", ".ignore")
# ruff's flags that bear on which files it finds, with the number of values that each takes.
_SEARCH_FLAGS = {
    **dict.fromkeys(("--config", "--exclude", "--extend-exclude", "--extension"), 1),
    **dict.fromkeys(("--isolated", "--preview", "--no-preview"), 0),
    **dict.fromkeys(("--respect-gitignore", "--no-respect-gitignore"), 0),
}
_EXTEND = re.compile(r"""(?m)^[ \t]*(?:[\w.]*ruff\.)?extend[ \t]*=[ \t]*["']([^"'\n]+)["']""")
_IMPORT = re.compile(rb"\b(?:from|import)[ \t](?:\\\r?\n|.)*")


@dataclass(frozen=True)
class ImportableNames:
    """The repository's modules and directories, by the last part of the name that imports each."""

    modules: Mapping[str, Sequence[str]]
    directories: Mapping[str, Sequence[str]]


@rule
async def list_importable_names() -> ImportableNames:
    (tree,) = await engine.matching_paths([PathGlobs(["**"])])
    modules: dict[str, list[str]] = {}
    directories: dict[str, list[str]] = {}
    for path in tree.files:
        stem, suffix = posixpath.splitext(posixpath.basename(path))
        if suffix in (".py", ".pyi"):
            modules.setdefault(stem, []).append(path)
    for path in tree.dirs:
        directories.setdefault(posixpath.basename(path), []).append(path)
    return ImportableNames(modules, directories)


def search_arguments(arguments: Sequence[str]) -> tuple[str, ...]:
    """Keep the arguments that choose files. Others, such as `--diff`, would spoil a search."""
    kept: list[str] = []
    for at, word in enumerate(arguments):
        if word.partition("=")[0] in _SEARCH_FLAGS:
            kept += arguments[at : at + 1 + _SEARCH_FLAGS.get(word, 0)]
    return tuple(kept)


def _above(files: Iterable[str]) -> set[str]:
    return {above for directory in set(map(parent, files)) for above in ancestors(f"{directory}/.")}


async def settings_for(files: Sequence[str], arguments: Iterable[str]) -> Digest:
    """Gather the settings above some files, any that `arguments` name, and all that they extend."""
    wanted = {posixpath.join(directory, name) for directory in _above(files) for name in _SETTINGS}
    values = (argument.removeprefix("--config=") for argument in arguments)
    wanted.update(posixpath.normpath(value) for value in values if value.endswith(".toml"))
    while True:
        inside = (path for path in sorted(wanted) if not path.startswith(("/", "../")))
        digest = await engine.globbed(map(glob.escape, inside))
        extended = {
            posixpath.normpath(posixpath.join(parent(path), name))
            for path, content in (await engine.contents(digest)).items()
            for name in _EXTEND.findall(decode_leniently(content))
        }
        if extended <= wanted:
            return digest
        wanted |= extended


async def stand_ins_for(files: Mapping[str, bytes]) -> Digest:
    """Make empty copies of the packages around some files, and of all that they might import.

    By those ruff tells first-party imports from others, and packages from scripts.
    """
    names = await Get(ImportableNames)
    lines = (line for content in files.values() for line in _IMPORT.findall(content))
    words = set(re.findall(r"\w+", b"\n".join(lines).decode(errors="replace")))
    above = _above(files)
    modules = {path for word in words for path in names.modules.get(word, ())}
    modules.update(path for path in names.modules.get("__init__", ()) if parent(path) in above)
    directories = {path for word in words for path in names.directories.get(word, ())}
    return await engine.written(
        [
            *(FileContent(path, b"") for path in sorted(modules - files.keys())),
            *map(Directory, sorted(directories)),
        ]
    )
