"""Laying out another project's tests, to run against the build of it that a stack has."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

from gusset.errors import GussetError, choices


def prepare(name: str, project: Path, paths: Sequence[str], site_packages: Path) -> None:
    for path in paths:
        if not (project / path).exists():
            tests = [str(file.relative_to(project)) for file in project.glob("**/test*.py")]
            raise GussetError(
                f"{name}: the source has no {path}. An sdist may lack tests that its git "
                f"repository has. {choices(path, tests)}"
            )
    # pytest may put these directories on sys.path, and the unbuilt source would hide the build.
    for source in (*project.glob("*"), *project.glob("src/*")):
        holds_tests = any((project / path).is_relative_to(source) for path in paths)
        installed = (site_packages / source.stem, site_packages / f"{source.stem}.py")
        if holds_tests or not any(map(Path.exists, installed)):
            continue
        if (source / "__init__.py").exists() and source.name not in ("test", "tests"):
            shutil.rmtree(source)
        elif source.suffix == ".py":
            source.unlink()
