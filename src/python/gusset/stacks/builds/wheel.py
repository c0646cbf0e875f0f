"""Building the wheel of an sdist, a git source or a `local_source`."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gusset.model.builds import OUTPUT, BuildRequest, Recipe
from gusset.model.stacks.pins import canonical_name
from gusset.sandboxes.bubblewrap import Bubblewrap
from gusset.stacks.builds import tools
from gusset.stacks.builds.directory import BuildDirectory, empty_build_directory
from gusset.stacks.builds.progress import reporting
from gusset.stacks.sources.trees import check_out
from gusset.store.context import Context


@contextmanager
def build_directory(
    context: Context, recipe: Recipe, version: str = "", bubblewrap: Bubblewrap | None = None
) -> Iterator[BuildDirectory]:
    name = recipe.tree.name
    settings = f'the stack\'s builds={{"{name}": {{...}}}}'
    with empty_build_directory(context, name, recipe.environment, settings, bubblewrap) as build:
        projects = {
            tree.name: check_out(context, tree, build.project.with_name(tree.name)).project
            for tree in (recipe.tree, *recipe.other_trees)
        }
        files = list(tools.files_in(build.project.parent))
        build = tools.equip(
            context, replace(build, project=projects[name]), recipe.toolchain, files
        )
        placeholders = {
            **build.placeholders,
            "source": projects[name],
            **{f"source:{other}": path for other, path in projects.items()},
        }
        variables = {
            **build.variables,
            # Tags that were fetched since the lock must not change the version.
            **({"SETUPTOOLS_SCM_PRETEND_VERSION": version} if version else {}),
            **dict(recipe.env),
        }
        yield replace(build, placeholders=placeholders, variables=variables)


def build_wheel(
    context: Context, request: BuildRequest, bubblewrap: Bubblewrap | None = None
) -> None:
    package, recipe = request.package, request.recipe
    if package.filename:
        context.package(package)
    with build_directory(context, recipe, package.version, bubblewrap) as build:
        with reporting(context.progress, build, str(package)):
            if recipe.command:
                build.run([build.expand(word) for word in recipe.command])
            else:
                settings = build.expand_values(recipe.config_settings)
                build.hooks().build_wheel(build.inside(build.output), settings)
        made = sorted(build.output.rglob("*.whl"))
        ours = [path for path in made if canonical_name(path.name.split("-")[0]) == package.name]
        if len(ours) != 1:
            names = ", ".join(path.name for path in made) or "none"
            raise build.failure(
                f"it must leave one wheel of {package.name} in {{output}}, and left {names}"
            )
        os.makedirs(OUTPUT, exist_ok=True)
        shutil.move(ours[0], OUTPUT)
