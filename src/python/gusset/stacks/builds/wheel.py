"""Building one wheel."""

from __future__ import annotations

import shutil
from pathlib import Path

from gusset.stacks.builds.spec import BuildRequest
from gusset.stacks.builds.workshop import workshop
from gusset.store.fetch import Fetcher
from gusset.store.pins import canonical_name


def build_wheel(fetcher: Fetcher, request: BuildRequest, directory: Path) -> Path:
    package, recipe = request.package, request.recipe
    if package.filename:
        fetcher.package(package)
    with workshop(fetcher, recipe, package.version) as shop:
        fetcher.progress.say(f"Building {package}; its log is {shop.log}")
        if recipe.command:
            shop.run([shop.expand(word) for word in recipe.command])
        else:
            settings = {key: shop.expand(value) for key, value in recipe.config_settings}
            shop.hooks().build_wheel(str(shop.output), settings)
        made = sorted(shop.output.rglob("*.whl"))
        ours = [path for path in made if canonical_name(path.name.split("-")[0]) == package.name]
        if len(ours) != 1:
            names = ", ".join(path.name for path in made) or "none"
            raise shop.failure(
                f"it must leave one wheel of {package.name} in {{output}}, and left {names}"
            )
        directory.mkdir(parents=True, exist_ok=True)
        return Path(shutil.move(ours[0], directory))
