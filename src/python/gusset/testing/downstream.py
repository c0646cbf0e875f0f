"""Laying out another project's tests, to run against the build of it that a stack has."""

import re
import shutil
from pathlib import Path

from gusset.errors import GussetError, choices
from gusset.files import link_or_copy, remove, walk

_FOR_TESTS = re.compile(r"(.*/)?(tests?/.*|conftest\.py|test[^/]*\.py|[^/]*_test\.py)")


def prepare(name: str, project: Path, path: str, site_packages: Path) -> None:
    if not (project / path).exists():
        tests = [str(file.relative_to(project)) for file in project.glob("**/*test*.py")]
        raise GussetError(
            f"{name}: the source has no {path}. An sdist may lack tests that its git "
            f"repository has. {choices(path, tests)}"
        )
    # pytest may put these directories on sys.path, and the unbuilt source would hide the build.
    for source in (*project.glob("*"), *project.glob("src/*")):
        built = site_packages / source.name
        installed = (site_packages / source.stem, site_packages / f"{source.stem}.py")
        if source.name in ("test", "tests") or not any(map(Path.exists, installed)):
            continue
        if not (project / path).is_relative_to(source):
            if source.is_dir() or source.suffix == ".py":
                remove(source)
        elif built.is_dir():
            _swap_in(built, source, project / path)


def _swap_in(built: Path, source: Path, tests: Path) -> None:
    """Replace a package's code with the build's, and keep the tests that live inside it."""
    for file in list(walk(source)):
        relative = file.relative_to(source)
        is_test = file == tests or _FOR_TESTS.fullmatch(str(relative))
        if (built / relative).exists() or (file.suffix == ".py" and not is_test):
            file.unlink()
    shutil.copytree(built, source, copy_function=link_or_copy, dirs_exist_ok=True)
