"""The files that `--changed-since` or `--changed-diffspec` covers.

Pants's own list loses the old name of a rename, and names with spaces or letters beyond ASCII.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from pants.engine.env_vars import CompleteEnvironmentVars
from pants.engine.rules import _uncacheable_rule
from pants.vcs.changed import Changed

from gusset.backend.ci_options import CiOptions
from gusset.backend.working_tree import WorkingTree
from gusset.errors import GussetError
from gusset.git import GitError, git, git_paths
from gusset.inference.paths import is_utf8

_LINK_OR_SUBMODULE = {"120000", "160000"}


@dataclass(frozen=True)
class Changes:
    paths: tuple[str, ...]
    added: frozenset[str]
    deleted: frozenset[str]
    with_defaults: frozenset[str]  # A line with `__defaults__` came or went.
    # Those whose effect cannot be traced: `global_inputs`, links and submodules.
    untraceable: frozenset[str]


@_uncacheable_rule
def find_changes(
    changed: Changed, ci: CiOptions, tree: WorkingTree, environ: CompleteEnvironmentVars
) -> Changes:
    try:
        return _changes(tree, environ, changed, list(ci.global_inputs))
    except GitError as error:
        flag = "--changed-diffspec" if changed.diffspec else "--changed-since"
        raise GussetError(
            f"{flag}={changed.diffspec or changed.since}: {error.problem.cause}\n"
            "It needs git, and a commit that shares history with HEAD. In a shallow clone, fetch "
            "the history first: `fetch-depth: 0` for actions/checkout."
        ) from None


def _changes(
    tree: WorkingTree, environ: Mapping[str, str], changed: Changed, global_inputs: list[str]
) -> Changes:
    root, untracked = tree.root, tree.untracked
    comparisons: list[tuple[str, ...]]
    if changed.diffspec:
        comparisons = [("diff-tree", "-r", "--no-commit-id", changed.diffspec)]
    else:
        base = git(root, environ, "merge-base", "--end-of-options", str(changed.since), "HEAD")
        comparisons = [("diff", "HEAD"), ("diff", base.strip(), "HEAD")]

    def diff(*flags: str, pathspecs: list[str]) -> list[str]:
        arguments = ("--relative", "--no-renames", *flags, "--", *pathspecs)
        return [f for each in comparisons for f in git_paths(root, environ, *each, *arguments)]

    added, deleted, paths = set(() if changed.diffspec else untracked), set[str](), set[str]()
    untraceable = {path for path in added if os.path.islink(f"{root}/{path}")}
    if added and global_inputs:  # Only git knows what a pathspec matches.
        flags = ("--others", "--exclude-standard", "--")
        untraceable.update(git_paths(root, environ, "ls-files", *flags, *global_inputs))
    raw = diff("--raw", pathspecs=[])
    for summary, path in zip(raw[::2], raw[1::2]):
        *modes, _, _, status = summary.removeprefix(":").split()
        {"A": added, "D": deleted}.get(status, paths).add(path)
        if _LINK_OR_SUBMODULE.intersection(modes):
            untraceable.add(path)
    paths |= added | deleted
    if paths and global_inputs:
        untraceable.update(diff("--name-only", pathspecs=global_inputs))
    builds = [f":(literal){path}" for path in paths if "BUILD" in os.path.basename(path)]
    return Changes(
        tuple(sorted(filter(is_utf8, paths))),
        frozenset(added),
        frozenset(deleted),
        frozenset(diff("--name-only", "-G__defaults__", pathspecs=builds) if builds else ()),
        frozenset(untraceable),
    )
