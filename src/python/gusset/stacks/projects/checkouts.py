"""The directory in which a project is built: a copy of the working tree, with git's history."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from gusset import git
from gusset.files import directories_of
from gusset.model.projects import ProjectTree
from gusset.model.stacks.pins import Environment
from gusset.model.toolchains import Toolchain
from gusset.sandboxes.bubblewrap import Bubblewrap, Mount
from gusset.stacks.builds import tools
from gusset.stacks.builds.directory import BuildDirectory, empty_build_directory
from gusset.stacks.sources.git import Git
from gusset.store.context import Context

_LARGEST_OF_OTHERS = 10_000_000  # Outside the project's tree, no larger file is copied.
_LONG_AGO = (946684800, 946684800)


@dataclass(frozen=True)
class Checkout:
    build: BuildDirectory
    top: Path  # Of its git repository.
    root: Path  # The copy of the build root.
    paths: list[str]

    @cached_property
    def directories(self) -> list[str]:
        return ["", *sorted(directories_of(self.paths))]


@contextmanager
def working_copy(
    context: Context,
    root: Path,
    tree: ProjectTree,
    environment: Environment,
    toolchain: Toolchain,
    bubblewrap: Bubblewrap | None = None,
    *,
    at_nearest_tag: bool = False,
) -> Iterator[Checkout]:
    """Copy a project as it is now, so that no build litters the original.

    With `at_nearest_tag`, git takes those files for the nearest tag's. So no commit changes what a
    build makes of them.
    """
    project = tree.project
    settings = f"the `python_project` {project.address}"
    environ = context.machine.client_environ()
    with empty_build_directory(context, project.name, environment, settings, bubblewrap) as build:
        top = copy = build.project
        paths, sandbox = list(tree.paths), build.sandbox
        listing = git.Listing(set(), set(), set())
        with suppress(git.GitError):
            listing = git.list_files(str(root), environ)
        here = root / project.directory
        original = Git(context, here)
        if any(listing):
            # Above the build root or, for a project in a submodule, below it.
            source, real = Path(original("rev-parse", "--show-toplevel")), root.resolve()
            outer = os.path.commonpath([source, real])
            top, copy = (build.project / path.relative_to(outer) for path in (source, real))
            flags = ("--quiet", "--shared", "--no-checkout", "--template=")
            original("clone", *flags, str(source), str(top))
            paths += _files_outside_the_project(root, tree, listing.tracked)
        _copy(root, copy, paths)
        if any(listing):
            clone = Git(context, top)
            if at_nearest_tag:
                _commit_in_place_of(clone, git.nearest_tags(str(here), environ).partition(" ")[0])
            elif commit := git.head(str(here), environ):
                _check_out(clone, commit, original)
            sandbox = sandbox and replace(sandbox, more=_borrowed_objects(clone))
        variables = {
            **build.variables,
            # Or a backend would take its version from a repository that happens to hold the store.
            "GIT_CEILING_DIRECTORIES": str(build.project.parent),
        }
        build = replace(
            build, variables=variables, sandbox=sandbox, project=copy / project.directory
        )
        if toolchain.tools:
            build = tools.equip(context, build, toolchain, [copy / path for path in paths])
        yield Checkout(build, top, copy, paths)


def _files_outside_the_project(root: Path, tree: ProjectTree, tracked: set[str]) -> Iterator[str]:
    own = os.path.join(tree.project.directory, "")
    for path in sorted(tracked.difference(tree.paths)):
        file = root / path
        is_plain = not path.startswith(own) and file.is_file() and not file.is_symlink()
        if is_plain and file.stat().st_size <= _LARGEST_OF_OTHERS:
            yield path


def _copy(root: Path, copy: Path, paths: list[str]) -> None:
    for directory in {"", *map(os.path.dirname, paths)}:
        (copy / directory).mkdir(parents=True, exist_ok=True)
    for path in paths:
        source, target = f"{root}/{path}", f"{copy}/{path}"
        if os.path.islink(source):  # An absolute one must not lead back to the original.
            real = os.path.relpath(os.path.realpath(source), root.resolve())
            os.symlink(os.path.relpath(copy / real, os.path.dirname(target)), target)
            continue
        shutil.copy(source, target)
        if path.endswith((".so", ".o")):  # No build may take one for up to date.
            os.utime(target, _LONG_AGO)


def _check_out(clone: Git, commit: str, original: Git) -> None:
    """Make a clone as clean or dirty as the original, although it lacks some files."""
    clone("reset", "--quiet", "--mixed", commit)
    flags = ("--name-only", "--no-renames", "--no-relative", "-z")
    changed = set(original.output("diff", *flags, "HEAD").split(b"\0")[:-1])
    committed = set(clone.output("ls-files", "-z").split(b"\0")[:-1])
    for action, paths in (("--skip-worktree", committed - changed), ("--add", changed - committed)):
        listed = b"".join(path + b"\0" for path in paths)
        clone("update-index", action, "--remove", "-z", "--stdin", stdin=listed)


def _commit_in_place_of(clone: Git, commit: str) -> None:
    """Check out a commit, or with "" a constant one, whose files seem to be those that are here."""
    commit = commit or clone("commit-tree", clone("mktree"), "-m", "No tag")
    clone("-c", "core.compression=0", "-c", "core.safecrlf=false", "add", "--all", "--force")
    clone(
        "update-index", "--assume-unchanged", "-z", "--stdin", stdin=clone.output("ls-files", "-z")
    )
    rest = clone.output("cat-file", "commit", commit).partition(b"\n")[2]
    text = f"tree {clone('write-tree')}\n".encode() + rest
    other = clone("hash-object", "-w", "-t", "commit", "--literally", "--stdin", stdin=text)
    if other != commit:
        clone("replace", commit, other)
    clone("symbolic-ref", "HEAD", "refs/heads/main")
    clone("update-ref", "HEAD", commit)


def _borrowed_objects(clone: Git) -> tuple[Mount, ...]:
    """Give a sandbox the objects of a clone, which has none of its own."""
    text = clone("-c", "core.quotePath=false", "count-objects", "-v")
    directories = enumerate(re.findall(r"(?m)^alternate: (.*)", text))
    mounts = tuple(Mount(Path(path), f"/gusset/objects-{number}") for number, path in directories)
    alternates = clone.directory / ".git/objects/info/alternates"
    alternates.write_text("".join(f"{mount.target}\n" for mount in mounts))
    return mounts
