"""Adding a stack to the Python of a vendor's image, whose own packages stay as they are."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from email.parser import BytesHeaderParser
from pathlib import PurePosixPath

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from gusset import limits
from gusset.errors import GussetError
from gusset.images.bases.sites import Installed
from gusset.images.layers import Entry
from gusset.platforms import Platform
from gusset.stacks.lockfile import REQUIRED
from gusset.stacks.slices import Slicer
from gusset.store.pins import Environment, Package, canonical_name
from gusset.store.wheels import File

# A vendor builds these against its own libraries, so what the index's builds need is not needed.
_FRAMEWORKS = re.compile(r"jax(lib|-cuda.*|-rocm.*)?|torch(-xla)?|tensorflow|transformer-engine.*")


@dataclass(frozen=True)
class Vendor:
    address: str  # Of the image being built.
    kept: Mapping[str, Installed]
    removed: tuple[Installed, ...]

    @classmethod
    def of(
        cls, address: str, installed: Mapping[str, Installed], replaced: Iterable[str]
    ) -> Vendor:
        removed = tuple(installed[name] for name in sorted(set(replaced) & installed.keys()))
        for package in removed:
            if not package.files:
                raise GussetError(
                    f"{address}: the base's {package.name} has no RECORD of its files, so it "
                    "cannot be taken out. Remove it from `replace_packages`."
                )
        kept = {name: package for name, package in installed.items() if package not in removed}
        return cls(address, kept, removed)

    def additions(self, environment: Environment) -> Environment:
        """Less what the base has, and less what only its frameworks need, such as CUDA wheels."""
        frameworks = {name for name in self.kept if _FRAMEWORKS.fullmatch(name)}
        slicer = Slicer(pin for pin in environment.packages if pin.name not in frameworks)
        replacements = {package.name for package in self.removed}
        needed = slicer.of([REQUIRED, *replacements])
        return replace(environment, packages=tuple(p for p in needed if p.name not in self.kept))

    def whiteouts(self) -> Iterator[Entry]:
        """Whole directories where it can, since Python would import one that was left empty."""
        files = {path for package in self.kept.values() for path in package.files}
        shared = files | {str(parent) for path in files for parent in PurePosixPath(path).parents}
        hidden = set()
        for package in self.removed:
            for path in package.files - shared:
                while (parent := posixpath.dirname(path)) not in shared and parent.startswith(
                    f"{package.directory}/"
                ):
                    path = parent
                hidden.add(path)
        return map(Entry.whiteout, sorted(hidden))

    def check_files(self, package: Package, paths: Iterable[str]) -> None:
        wanted = {path for path in paths if not path.endswith(("__init__.py", ".pyc"))}
        for other in self.kept.values():
            for path in sorted(wanted & other.files):
                raise GussetError(
                    f"{self.address}: {package} would overwrite /{path}, which belongs to the "
                    f"base's {other.name}.\nAdd \"{other.name}\" to the image's "
                    f'`replace_packages`, or "{package.name}" to the stack\'s `excludes`.'
                )

    def check_requirements(
        self, package: Package, files: Iterable[File], python: str, platform: Platform
    ) -> None:
        markers = {
            "python_version": ".".join(python.split(".")[:2]),
            "python_full_version": python,
            "platform_machine": platform.machine,
            "extra": "",
        }
        for requirement in _requirements(files):
            other = self.kept.get(canonical_name(requirement.name))
            applies = not requirement.marker or requirement.marker.evaluate(markers)
            if other and applies and not _allows(requirement, other.version):
                raise GussetError(
                    f"{self.address}: {package} needs {other.name}{requirement.specifier}, and "
                    f"the base has {other.name} {other.version}.\n"
                    f'Add "{other.name}=={other.version.partition("+")[0]}" to the stack\'s '
                    f"`requirements` and lock it again, so that it gets a {package.name} that "
                    f'fits. Or add "{other.name}" to the image\'s `replace_packages`.'
                )


def _requirements(files: Iterable[File]) -> Iterator[Requirement]:
    for file in files:
        if PurePosixPath(file.path).match("site-packages/*.dist-info/METADATA"):
            if not isinstance(file.source, bytes):
                limits.IN_MEMORY.check(file.source.size, file.path, "Pin another version.")
            metadata = BytesHeaderParser().parsebytes(b"".join(file.content()))
            for line in metadata.get_all("Requires-Dist", []):
                try:
                    yield Requirement(str(line))
                except InvalidRequirement:
                    continue


def _allows(requirement: Requirement, version: str) -> bool:
    """Vendors ship builds such as 0.8.1.dev20251101, which stand in for the release."""
    try:
        spellings = (version, Version(version).base_version)
    except InvalidVersion:
        return True
    return any(requirement.specifier.contains(each, prereleases=True) for each in spellings)
