"""Asking a project's build backend for its requirements, for `gusset init`."""

import email.message
import os
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

from gusset.errors import GussetError
from gusset.launcher.install import outside_pants
from gusset.model.projects import Project
from gusset.stacks.projects.locking import core_metadata


def ask_backend(root: Path, project: Project) -> email.message.Message:
    context, index = outside_pants(), os.environ.get("PANTS_GUSSET_INDEX_URL", "")
    context = replace(
        context, machine=replace(context.machine, index_option=index, build_root=str(root))
    )
    script = Path(project.directory, "setup.py")
    file = script if (root / script).exists() else script.with_name("pyproject.toml")
    context.progress.say(f"Asking the build backend what {file} requires")
    try:
        # The resolver keeps its cache in the working directory.
        with context.store.scratch() as scratch, chdir(scratch):
            return core_metadata(context, root, project)
    except GussetError as error:
        raise GussetError(
            f"Could not read the requirements in {file}. {error}\nTo go on without it, pass "
            "--no-build."
        ) from None
