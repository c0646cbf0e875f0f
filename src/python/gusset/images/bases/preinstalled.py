"""Adding a stack to a base's own Python, whose packages stay as they are."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from email.parser import BytesHeaderParser
from pathlib import PurePosixPath
from typing import Self

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from gusset.errors import GussetError
from gusset.images.bases.base_files import BaseFiles
from gusset.images.bases.sites import Site
from gusset.layers.layer import Entry
from gusset.model import limits
from gusset.model.platforms import Platform
from gusset.model.stacks.pins import REQUIRED, Environment, Package, canonical_name
from gusset.model.stacks.slices import Slicer
from gusset.stacks.reading.requirement_files import marker_environment
from gusset.store.install.wheels import File

# A base has its own builds of these, so it does not need the dependencies of the index's builds.
_FRAMEWORKS = re.compile(r"jax(lib|-cuda.*|-rocm.*)?|torch(-xla)?|tensorflow|transformer-engine.*")
_METADATA = re.compile(
    r"(.*-packages)/(([^/-]+)(?:-([^/-]+))?[^/]*\.(?:dist|egg)-info)(/\w+-?\w+)?"
)


@dataclass(frozen=True)
class InstalledPackage:
    """A Python package that came with the base."""

    name: str
    version: str
    directory: str
    files: frozenset[str]  # Empty if it has no RECORD.


@dataclass(frozen=True)
class Preinstalled:
    """The packages of a base's own Python: those that stay, and those that the image replaces."""

    address: str  # Of the image being built.
    kept: Mapping[str, InstalledPackage]
    removed: tuple[InstalledPackage, ...]

    @classmethod
    def find(cls, address: str, base: BaseFiles, site: Site, replaced: Iterable[str]) -> Self:
        installed = _installed(base, site)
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
        """Drop what the base has, and what only its frameworks need, such as CUDA wheels."""
        frameworks = {name for name in self.kept if _FRAMEWORKS.fullmatch(name)}
        slicer = Slicer(pin for pin in environment.packages if pin.name not in frameworks)
        replacements = {package.name for package in self.removed}
        needed = slicer.of([REQUIRED, *replacements])
        return replace(environment, packages=tuple(p for p in needed if p.name not in self.kept))

    def whiteouts(self) -> Iterator[Entry]:
        """Hide the replaced packages, by whole directories: Python would import an empty one."""
        files = {path for package in self.kept.values() for path in package.files}
        shared = files | {str(parent) for path in files for parent in PurePosixPath(path).parents}
        hidden = set()
        for package in self.removed:
            site = f"{package.directory}/"
            for path in package.files - shared:
                while (parent := posixpath.dirname(path)) not in shared and parent.startswith(site):
                    path = parent
                hidden.add(path)
        return map(Entry.whiteout, sorted(hidden))

    def check_files(self, package: Package, paths: Iterable[str]) -> None:
        wanted = {path for path in paths if not path.endswith(("__init__.py", ".pyc"))}
        for other in self.kept.values():
            if both := wanted & other.files:
                raise GussetError(
                    f"{self.address}: {package} would overwrite /{min(both)}, which belongs to "
                    f"the base's {other.name}.\nAdd \"{other.name}\" to the image's "
                    f'`replace_packages`, or "{package.name}" to the stack\'s `excludes`.'
                )

    def check_requirements(
        self, package: Package, files: Iterable[File], python: str, platform: Platform
    ) -> None:
        markers = marker_environment(python, platform)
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


def _installed(base: BaseFiles, site: Site) -> dict[str, InstalledPackage]:
    found = []
    for path in base.files:
        match = _METADATA.fullmatch(path)
        if match and match[1] in site.visible and match[5] != "/RECORD":
            rows = base.files.get(f"{match[1]}/{match[2]}/RECORD", "").splitlines()
            names = (re.sub(r",,$", "", row).strip('"') for row in rows if row)
            files = frozenset(posixpath.normpath(f"{match[1]}/{name}") for name in names)
            found.append(
                InstalledPackage(canonical_name(match[3]), match[4] or "", match[1], files)
            )
    found.sort(key=lambda package: site.visible.index(package.directory), reverse=True)
    return {package.name: package for package in found}


def _requirements(files: Iterable[File]) -> Iterator[Requirement]:
    for file in files:
        if PurePosixPath(file.path).match("site-packages/*.dist-info/METADATA"):
            if not isinstance(file.source, bytes):
                limits.IN_MEMORY.check(file.source.size, file.path, "Pin another version.")
            metadata = BytesHeaderParser().parsebytes(b"".join(file.content()))
            for line in metadata.get_all("Requires-Dist", []):
                with suppress(InvalidRequirement):
                    yield Requirement(str(line))


def _allows(requirement: Requirement, version: str) -> bool:
    """Check a version, letting a build such as 0.8.1.dev20251101 count as its release."""
    try:
        spellings = (version, Version(version).base_version)
    except InvalidVersion:
        return True
    return any(requirement.specifier.contains(spelling, prereleases=True) for spelling in spellings)
