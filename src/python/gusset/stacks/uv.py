"""Running uv to resolve requirements."""

import json
import re
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from packaging.utils import parse_wheel_filename
from uv import find_uv_bin

from gusset import urls
from gusset.errors import GussetError
from gusset.model.platforms import Platform
from gusset.model.stacks.lockfile import parse_pins
from gusset.model.stacks.pins import (
    FOR_TESTS,
    REQUIRED,
    Interpreter,
    Package,
    canonical_name,
    filename_in,
)
from gusset.model.stacks.slices import Slicer
from gusset.model.stacks.stack import Stack
from gusset.stacks.client_caches import refuse_full_disk
from gusset.stacks.index_failures import raise_if_named_index_failed
from gusset.stacks.wheel_choice import best_wheel
from gusset.store.context import Context
from gusset.store.install.interpreters import ensure_interpreter

_FROM_SOURCES = "-r sources"


@dataclass(frozen=True)
class Metadata:
    """A package's requirements, which replace the index's. With no version they apply to all."""

    name: str
    version: str = ""
    requires: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()


@dataclass(frozen=True)
class ResolverInput:
    requirements: tuple[str, ...]
    for_tests: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    excludes: tuple[str, ...] = ()
    preferred: Mapping[str, str] = field(default_factory=dict)
    upgrade: tuple[str, ...] = ()
    metadata: tuple[Metadata, ...] = ()
    # Packages that are on no index, by the name of the target that supplies each.
    sources: Mapping[str, Metadata] = field(default_factory=dict)
    from_sdist: tuple[str, ...] = ()
    wheels_only: bool = False
    unused: frozenset[str] = frozenset()  # Entries of `package_indexes` that nothing requires.

    @property
    def source_packages(self) -> dict[str, str]:
        """The target that supplies each package that is on no index."""
        return {metadata.name: target for target, metadata in self.sources.items()}


class UvError(GussetError):
    """A failure of uv. The message is its output, with URLs redacted."""

    @property
    def unsatisfiable(self) -> bool:
        return "No solution found" in str(self) and "authentication" not in str(self)

    @property
    def unbuildable(self) -> str | None:
        """The sdist whose metadata uv could not make, if that is what went wrong."""
        match = re.search(r"Failed to (?:download and )?build `([\w.-]+)==", str(self))
        return canonical_name(match[1]) if match else None


@dataclass(frozen=True)
class Uv:
    context: Context
    stack: Stack
    platform: Platform
    interpreter: Interpreter
    host_interpreter: Interpreter
    scratch: Path
    flat_indexes: frozenset[str] = frozenset()  # The named ones that are one page of links.

    def solve(self, given: ResolverInput) -> dict[str, Package]:
        """Resolve versions and their graph. The pins have no files until `with_files` adds them."""
        stubs = {meta.name: _stub_wheel(self.scratch, meta) for meta in given.sources.values()}
        files = {
            "requirements": given.requirements,
            "test-runner": given.for_tests,
            "sources": [f"{name} @ {path.as_uri()}" for name, path in stubs.items()],
            "constraints": given.constraints,
            "overrides": given.overrides,
            "excludes": given.excludes,
            "pins.txt": [f"{name}=={version}" for name, version in given.preferred.items()],
        }
        arguments = ["requirements", "test-runner", "sources"]
        arguments += [f"--{name}={name}" for name in ("constraints", "overrides", "excludes")]
        arguments += [f"--upgrade-package={name}" for name in given.upgrade]
        output = self._compile(given, files, "pins.txt", *arguments)
        for meta in given.sources.values():
            output = re.sub(rf"(?m)^{meta.name} @ .*", f"{meta.name}=={meta.version}", output)
        addresses = {}
        for line, name, url in re.findall(r"(?m)^((\S+) @ (\S+).*)", output):
            addresses[name] = self._declared_url(name, url)
            output = output.replace(line, f"{name}=={parse_wheel_filename(filename_in(url))[1]}")
        entries = list(parse_pins(output))
        known = {REQUIRED, FOR_TESTS, *(entry.name for entry in entries)}
        indexes = dict(self.stack.package_indexes)
        pins = {}
        for entry in entries:
            via = tuple(cause for cause in entry.via if cause in known)
            if _FROM_SOURCES in entry.via and not via:
                via = (REQUIRED,)  # A source that nothing requires is there for its own sake.
            source = given.source_packages.get(entry.name, "")
            url = addresses.get(entry.name, "")
            index = "" if source or url else indexes.get(entry.name, "")
            pins[entry.name] = Package(
                entry.name, entry.version, "", "", via, index, source, url=url
            )
        reached = Slicer(pins.values()).of([REQUIRED, FOR_TESTS], with_companions=False)
        needed = {pin.name: pin for pin in reached}
        unused = frozenset(indexes.keys() & pins.keys() - needed.keys())
        if given.unused or not unused:
            return needed
        # The unused packages' requirements have affected the versions, so solve without them.
        without = self.solve(replace(given, unused=unused))
        return without if unused.isdisjoint(without) else needed

    def _declared_url(self, name: str, url: str) -> str:
        if declared := self.stack.wheel_urls.get(filename_in(url)):
            return declared
        raise GussetError(
            f"{self.stack.address}: a package requires {name} by URL, and a lock holds no URLs. "
            f'Add "{name} @ ADDRESS_OF_ITS_WHEEL" to the stack\'s `overrides`, or the name alone '
            "to take it from the index."
        )

    def newest(self, names: Iterable[str]) -> dict[str, str]:
        """Find each package's latest version for this platform, ignoring what it requires."""
        given = ResolverInput((), wheels_only=True)
        output = self._compile(given, {"names": names}, "pins.txt", "names", "--no-deps")
        return {entry.name: entry.version for entry in parse_pins(output)}

    def with_files(self, given: ResolverInput, pins: Mapping[str, Package]) -> dict[str, Package]:
        """Add each pin's file and hash. uv gives them in another format than the graph."""
        indexed = [pin for pin in pins.values() if not (pin.source or pin.url)]
        files = {"exact": [f"{pin.name}==={pin.version}" for pin in indexed]}
        ask = partial(self._compile, given, files, "pylock.toml", "exact", "--no-deps")
        try:
            output = ask("--offline")  # Else uv checks again each page that it has just read.
        except UvError:
            output = ask()
        releases = {table["name"]: table for table in tomllib.loads(output).get("packages", ())}
        done = [
            *(self._with_file(p, releases[p.name], p.name in given.from_sdist) for p in indexed),
            *(self._with_file_at_url(pin) for pin in pins.values() if pin.url),
        ]
        return dict(pins) | {pin.name: pin for pin in done}

    def _with_file_at_url(self, pin: Package) -> Package:
        pin = replace(pin, filename=filename_in(pin.url))
        stated = re.search(r"[#&]sha256=([0-9a-f]{64})\b", pin.url)
        return replace(pin, sha256=stated[1] if stated else self.context.hash_of(pin))

    def _with_file(self, pin: Package, release: Mapping[str, Any], from_sdist: bool) -> Package:
        wheels = {} if from_sdist else {_filename(file): file for file in release.get("wheels", ())}
        best = best_wheel(wheels, self.interpreter.minor_version, self.platform, self.stack.glibc)
        file = wheels[best] if best else release.get("sdist")
        if not file:
            raise UvError(f"No solution found: {pin} has no sdist and no wheel for this platform.")
        pin = replace(pin, filename=_filename(file))
        sha256 = file.get("hashes", {}).get("sha256")
        return replace(pin, sha256=sha256 or self.context.hash_of(pin))

    def _compile(
        self, given: ResolverInput, files: Mapping[str, Iterable[str]], output: str, *flags: str
    ) -> str:
        """Run `uv pip compile` in a new directory with these files, and read its `output`."""
        directory = Path(tempfile.mkdtemp(dir=self.scratch))
        for name, lines in files.items():
            (directory / name).write_text("".join(f"{line}\n" for line in lines))
        (directory / "uv.toml").write_text("".join(map(_metadata_toml, given.metadata)))
        (directory / "pyproject.toml").write_text(self._index_toml(given))
        machine, stack = self.context.machine, self.stack
        manylinux = f"manylinux_{stack.glibc.replace('.', '_')}"
        result = subprocess.run(
            [
                *(find_uv_bin(), "pip", "compile", "--quiet", "--no-header"),
                "--config-file=uv.toml",
                f"--cache-dir={self.scratch / 'cache'}",
                f"--python={self._python()}",
                f"--python-version={self.interpreter.version}",
                f"--python-platform={self.platform.machine}-{manylinux}",
                *([f"--exclude-newer={stack.exclude_newer}"] if stack.exclude_newer else ()),
                *(["--only-binary=:all:"] if given.wheels_only else ()),
                *(f"--no-binary={name}" for name in given.from_sdist),
                *(["pyproject.toml"] if stack.package_indexes else ()),
                f"--output-file={output}",
                *flags,
            ],
            env={**machine.client_environ(), "UV_DEFAULT_INDEX": machine.index_url},
            cwd=directory,
            capture_output=True,
            text=True,
        )
        if result.returncode:
            refuse_full_disk(stack, result.stderr)
            if "--offline" not in flags:
                raise_if_named_index_failed(self.context, stack, result.stderr)
            said = result.stderr.strip().replace("gusset-indexes", "`package_indexes`")
            raise UvError(urls.redact(said))
        return (directory / output).read_text()

    def _python(self) -> str | Path:
        """Choose the Python on which uv reads old sdists. Only its minor version matters."""
        if self.interpreter.minor_version == "{}.{}".format(*sys.version_info):
            return sys.executable
        return ensure_interpreter(self.context, self.host_interpreter)

    def _index_toml(self, given: ResolverInput) -> str:
        """Write a project, which is uv's only way to use an index for one package and no other.

        The package becomes a direct requirement. `solve` drops it again if nothing else needs it.
        """
        supplied = {*given.excludes, *given.unused, *given.source_packages}
        chosen = {name: index for name, index in self.stack.package_indexes if name not in supplied}
        lines = ["[project]", 'name = "gusset-indexes"', 'version = "0"']
        lines += [f"dependencies = {json.dumps(list(chosen))}", "[tool.uv.sources]"]
        lines += (f'"{name}" = {{ index = {json.dumps(index)} }}' for name, index in chosen.items())
        for index in sorted(set(chosen.values())):
            url = self.context.machine.named_index_url(index, self.stack.address)
            lines += ["[[tool.uv.index]]", f"name = {json.dumps(index)}"]
            lines += [f"url = {json.dumps(url)}", "explicit = true"]
            if index in self.flat_indexes:
                lines.append('format = "flat"')
        return "\n".join(lines)


def _filename(file: Mapping[str, Any]) -> str:
    name = filename_in(file["url"]) if "url" in file else file["path"].rpartition("/")[2]
    return str(file.get("name") or name)


def _metadata_toml(metadata: Metadata) -> str:
    fields = {
        "name": metadata.name,
        "version": metadata.version,
        "requires-dist": metadata.requires,
        "provides-extra": metadata.extras,
    }
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in fields.items() if value)
    return f"[[dependency-metadata]]\n{''.join(lines)}"


def _stub_wheel(scratch: Path, metadata: Metadata) -> Path:
    """Write a wheel with only metadata, to stand for a source that has not been built."""
    stem = f"{metadata.name.replace('-', '_')}-{metadata.version}"
    lines = [
        *("Metadata-Version: 2.1", f"Name: {metadata.name}", f"Version: {metadata.version}"),
        *(f"Provides-Extra: {extra}" for extra in metadata.extras),
        *(f"Requires-Dist: {requirement}" for requirement in metadata.requires),
    ]
    path = Path(tempfile.mkdtemp(dir=scratch), f"{stem}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines) + "\n")
    return path
