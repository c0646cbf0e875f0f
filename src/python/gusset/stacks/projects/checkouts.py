"""The directory in which a project is built: a copy of the working tree, or a skeleton of it."""

import os
import posixpath
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from gusset.model.pins import Environment
from gusset.model.projects import FILES, Project, ProjectTree, Tags
from gusset.sandboxes.bubblewrap import Bubblewrap, Mount
from gusset.stacks.builds.wheel import BuildDirectory, empty_build_directory
from gusset.stacks.sources.git import Git
from gusset.store.context import Context

# A comment in Python, TOML and most other formats. The file's path follows.
PLACEHOLDER = b"# Gusset's placeholder for "


@contextmanager
def _build_of(
    context: Context, project: Project, environment: Environment, bubblewrap: Bubblewrap | None
) -> Iterator[BuildDirectory]:
    fix = f"Mend the project in {project.directory or 'the top directory'}, or its build settings."
    if bubblewrap:
        fix += (
            "\nIt ran in a sandbox. If it needs more, give the `python_project` `system_packages`, "
            "network=True or sandbox=False."
        )
    with empty_build_directory(context, project.name, environment, fix, bubblewrap) as build:
        # Or a backend would take its version from a repository that happens to hold the store.
        variables = {**build.variables, "GIT_CEILING_DIRECTORIES": str(build.project.parent)}
        yield replace(build, variables=variables)


@contextmanager
def working_copy(
    context: Context,
    root: Path,
    tree: ProjectTree,
    environment: Environment,
    bubblewrap: Bubblewrap | None = None,
) -> Iterator[BuildDirectory]:
    """Copy a project as it is now, with its git history, so that no build litters the original."""
    with _build_of(context, tree.project, environment, bubblewrap) as build:
        copy = build.project / _clone(context, root, build.project)
        for path in tree.paths:
            (copy / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / path, copy / path)
        sandbox, borrowed = build.sandbox, build.project / ".git/objects/info/alternates"
        if sandbox and borrowed.exists():  # The clone has no objects of its own.
            objects = Mount(Path(os.fsdecode(borrowed.read_bytes()).strip()), "/gusset/objects")
            borrowed.write_text(f"{objects.target}\n")
            sandbox = replace(sandbox, more=(objects,))
        yield replace(build, sandbox=sandbox, project=copy / tree.project.directory)


def _clone(context: Context, root: Path, target: Path) -> str:
    """Clone without files, as clean or dirty as the original. Returns the path of `root` in it."""
    original = Git(context, root)
    if not original.succeeds("rev-parse", "--show-toplevel"):
        return ""
    top, clone = original("rev-parse", "--show-toplevel"), Git(context, target)
    original("clone", "--quiet", "--shared", "--no-checkout", top, str(target))
    if original.succeeds("rev-parse", "HEAD"):
        clone("reset", "--quiet", "--mixed", original("rev-parse", "HEAD"))
        changed = original.output("diff", "--name-only", "--no-renames", "-z", "HEAD").split(b"\0")
        unchanged = set(clone.output("ls-files", "-z").split(b"\0")).difference(changed)
        listed = b"".join(path + b"\0" for path in unchanged)
        clone("update-index", "--skip-worktree", "-z", "--stdin", stdin=listed)
    return original("rev-parse", "--show-prefix")


@contextmanager
def skeleton(
    context: Context,
    tree: ProjectTree,
    environment: Environment,
    tags: Tags | None,
    bubblewrap: Bubblewrap | None,
) -> Iterator[tuple[BuildDirectory, Path]]:
    """Lay out the process's input files, and placeholders for the rest. Yields the root too."""
    with _build_of(context, tree.project, environment, bubblewrap) as build:
        root = build.project / (tags.prefix if tags else "")
        for path in tree.paths:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            if os.path.exists(given := posixpath.join(FILES, path)):
                shutil.copy(given, root / path)
            else:
                (root / path).write_bytes(PLACEHOLDER + os.fsencode(path) + b"\n")
        if tags:
            _tagged_history(Git(context, build.project), tags)
        yield replace(build, project=root / tree.project.directory), root


def _tagged_history(git: Git, tags: Tags) -> None:
    """Make a repository of empty commits, the last of which has the nearest tag."""
    git("init", "--quiet", "--initial-branch=main")
    person, lines = "Gusset <gusset@invalid> 946684800 +0000", []
    for number, names in enumerate(tags.names or ((),), start=1):
        lines += ["commit refs/heads/main", f"mark :{number}", f"committer {person}", "data 0"]
        for name in names:
            lines += [f"tag {name}", f"from :{number}", f"tagger {person}", "data 0"]
    git("fast-import", "--quiet", stdin=os.fsencode("\n".join(lines) + "\n"))
