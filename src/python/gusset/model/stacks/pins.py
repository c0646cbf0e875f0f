"""Pins: the exact files that make up an environment."""

import re
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from gusset.errors import GussetError
from gusset.model import codec
from gusset.model.platforms import version_tuple

# The two entries of `Package.via` that are not packages.
REQUIRED = "-r requirements"
FOR_TESTS = "-r test-runner"
# The version of what `store/install/compile_main.py` writes. All that holds bytecode has it in its
# key, through the key of its interpreter.
BYTECODE_VERSION = 1


def canonical_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def name_of(requirement: str) -> str:
    return canonical_name(re.split(r"[^\w.-]", requirement.strip())[0])


def url_of(requirement: str) -> str:
    """Return the address in `NAME @ URL`, or "" for a requirement of another form."""
    match = re.match(r"[^@;]*@\s*(\S+)", requirement)
    return match[1] if match else ""


def filename_in(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    filename: str
    sha256: str
    via: tuple[str, ...] = ()
    index: str = ""  # The name of its index, if that is not the main one.
    source: str = ""  # The name of the target that it is built from, if it is on no index.
    omitted: tuple[str, ...] = ()  # Globs of files not to install.
    url: str = ""  # If its stack names it by address. That is never written to a lock.

    @property
    def needs_build(self) -> bool:
        return bool(self.source) or (bool(self.filename) and not self.filename.endswith(".whl"))

    @property
    def key(self) -> str:
        """A digest of what the package installs."""
        return codec.digest(self.sha256, self.omitted) if self.omitted else self.sha256

    @property
    def reason(self) -> str:
        causes = ["the stack" if cause.startswith("-r ") else cause for cause in self.via]
        return f"required by {', '.join(dict.fromkeys(causes)) or 'the test runner'}"

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True)
class CondaPackage:
    name: str
    version: str
    path: str  # Within the channel: SUBDIR/FILENAME.
    sha256: str


@dataclass(frozen=True)
class Interpreter:
    """CPython and the libraries that it links."""

    packages: tuple[CondaPackage, ...]

    @property
    def version(self) -> str:
        return next(package.version for package in self.packages if package.name == "python")

    @property
    def minor_version(self) -> str:
        return ".".join(self.version.split(".")[:2])

    @property
    def compiler_versions(self) -> tuple[tuple[str, str], ...]:
        """All that decides the deflated bytecode that it writes, on any processor."""
        return tuple((p.name, p.version) for p in self.packages if p.name in ("libzlib", "python"))

    @property
    def compiler_key(self) -> str:
        return codec.digest(self.compiler_versions, BYTECODE_VERSION)

    @property
    def stdlib(self) -> str:
        return f"lib/python{self.minor_version}"

    @property
    def site_packages(self) -> str:
        return f"{self.stdlib}/site-packages"

    @property
    def key(self) -> str:
        version = (BYTECODE_VERSION,) if BYTECODE_VERSION > 1 else ()  # The first goes unnamed.
        return codec.digest(sorted(package.sha256 for package in self.packages), *version)


@dataclass(frozen=True)
class Environment:
    stack: str  # The address of the stack, for messages.
    interpreter: Interpreter
    packages: tuple[Package, ...]

    @property
    def key(self) -> str:
        wheels = sorted(package.key for package in self.packages)
        return codec.digest(self.interpreter.key, wheels)


def check_glibc(environment: Environment, available: str, where: str) -> None:
    for package in environment.packages:
        tags = re.findall(r"manylinux_(\d+)_(\d+)", package.filename)
        needed = min((".".join(tag) for tag in tags), key=version_tuple, default="")
        if needed and version_tuple(needed) > version_tuple(available):
            raise GussetError(
                f"{environment.stack}: {package} needs glibc {needed}, and {where} has "
                f'{available}.\nUse a newer one, or set glibc="{available}" on the stack and run '
                "./pants generate-lockfiles."
            )
