"""One resolution by uv."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import tomllib
from uv import find_uv_bin

from gusset.errors import GussetError
from gusset.platforms import Platform
from gusset.stacks.client_caches import refuse_full_disk
from gusset.stacks.lockfile import FOR_TESTS, REQUIRED, parse_entries
from gusset.stacks.slices import reachable
from gusset.stacks.spec import Stack
from gusset.stacks.wheel_choice import best_wheel
from gusset.store import urls
from gusset.store.fetch import Fetcher
from gusset.store.interpreters import ensure_interpreter
from gusset.store.pins import Interpreter, Package

_FROM_SOURCES = "-r sources"


@dataclass(frozen=True)
class Metadata:
    """What a package requires, when Gusset knows better than the index. No version means any."""

    name: str
    version: str = ""
    requires: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()


@dataclass(frozen=True)
class Problem:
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


class UvError(GussetError):
    """uv's own words, redacted."""

    @property
    def unsatisfiable(self) -> bool:
        return "No solution found" in str(self) and "authentication" not in str(self)

    @property
    def unbuildable(self) -> str:
        """The sdist whose metadata uv could not make, if that is what went wrong."""
        match = re.search(r"Failed to (?:download and )?build `([\w.-]+)==", str(self))
        return match[1] if match else ""


@dataclass(frozen=True)
class Uv:
    fetcher: Fetcher
    stack: Stack
    platform: Platform
    interpreter: Interpreter
    host_interpreter: Interpreter
    scratch: Path

    def solve(self, problem: Problem) -> dict[str, Package]:
        """The packages and their graph. `with_files` then says which files they are."""
        directory = Path(tempfile.mkdtemp(dir=self.scratch))
        stubs = {meta.name: _stub_wheel(directory, meta) for meta in problem.sources.values()}
        inputs = {
            "requirements": problem.requirements,
            "test-runner": problem.for_tests,
            "sources": [f"{name} @ {path.as_uri()}" for name, path in stubs.items()],
            "constraints": problem.constraints,
            "overrides": problem.overrides,
            "excludes": problem.excludes,
            "pins.txt": [f"{name}=={version}" for name, version in problem.preferred.items()],
        }
        output = self._compile(
            directory,
            problem,
            inputs,
            "pins.txt",
            *("requirements", "test-runner", "sources"),
            *(f"--{name}={name}" for name in ("constraints", "overrides", "excludes")),
            *(f"--upgrade-package={name}" for name in problem.upgrade),
        )
        targets = {meta.name: target for target, meta in problem.sources.items()}
        for meta in problem.sources.values():
            output = re.sub(rf"(?m)^{meta.name} @ .*", f"{meta.name}=={meta.version}", output)
        entries = list(parse_entries(output))
        known = {REQUIRED, FOR_TESTS, *(entry.name for entry in entries)}
        indexes = dict(self.stack.package_indexes)
        pins = {}
        for entry in entries:
            via = tuple(cause for cause in entry.via if cause in known)
            if _FROM_SOURCES in entry.via and not via:
                via = (REQUIRED,)  # A source that nothing requires is there for its own sake.
            source = targets.get(entry.name, "")
            index = "" if source else indexes.get(entry.name, "")
            pins[entry.name] = Package(entry.name, entry.version, "", "", via, index, source)
        needed = reachable(pins)
        if problem.unused or not (
            unused := frozenset(indexes.keys() & pins.keys() - needed.keys())
        ):
            return needed
        # What those require has had a say in the versions, and must not.
        again = self.solve(replace(problem, unused=unused))
        return again if unused.isdisjoint(again) else needed

    def newest(self, names: Iterable[str]) -> dict[str, str]:
        """The latest version of each that has a file for this platform, whatever it requires."""
        directory = Path(tempfile.mkdtemp(dir=self.scratch))
        problem = Problem((), wheels_only=True)
        output = self._compile(
            directory, problem, {"names": names}, "pins.txt", "names", "--no-deps"
        )
        return {entry.name: entry.version for entry in parse_entries(output)}

    def with_files(self, problem: Problem, pins: Mapping[str, Package]) -> dict[str, Package]:
        # uv gives the graph in one format and the files in another, so it is asked again.
        exact = [f"{pin.name}==={pin.version}" for pin in pins.values() if not pin.source]
        directory = Path(tempfile.mkdtemp(dir=self.scratch))
        ask = partial(
            self._compile, directory, problem, {"exact": exact}, "pylock.toml", "exact", "--no-deps"
        )
        try:
            output = ask("--offline")  # Else uv checks again each page that it has just read.
        except UvError:
            output = ask()
        releases = {
            release["name"]: release for release in tomllib.loads(output).get("packages", ())
        }
        return {
            name: pin
            if pin.source
            else self._with_file(pin, releases[name], name in problem.from_sdist)
            for name, pin in pins.items()
        }

    def _with_file(self, pin: Package, release: Mapping[str, Any], from_sdist: bool) -> Package:
        wheels = {} if from_sdist else {_filename(file): file for file in release.get("wheels", ())}
        best = best_wheel(wheels, self.interpreter.minor_version, self.platform, self.stack.glibc)
        file = wheels[best] if best else release.get("sdist")
        if not file:
            raise UvError(f"No solution found: {pin} has no sdist and no wheel for this platform.")
        pin = replace(pin, filename=_filename(file))
        return replace(
            pin, sha256=file.get("hashes", {}).get("sha256") or self.fetcher.hash_of(pin)
        )

    def _compile(
        self,
        directory: Path,
        problem: Problem,
        inputs: Mapping[str, Iterable[str]],
        output: str,
        *arguments: str,
    ) -> str:
        for name, lines in inputs.items():
            (directory / name).write_text("".join(f"{line}\n" for line in lines))
        (directory / "uv.toml").write_text("".join(map(_metadata_toml, problem.metadata)))
        (directory / "pyproject.toml").write_text(self._index_toml(problem))
        machine, stack = self.fetcher.machine, self.stack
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
                *(["--only-binary=:all:"] if problem.wheels_only else ()),
                *(f"--no-binary={name}" for name in problem.from_sdist),
                *(["pyproject.toml"] if stack.package_indexes else ()),
                f"--output-file={output}",
                *arguments,
            ],
            env={**machine.client_environ(), "UV_DEFAULT_INDEX": machine.index_url},
            cwd=directory,
            capture_output=True,
            text=True,
        )
        if result.returncode:
            refuse_full_disk(stack, result.stderr)
            said = result.stderr.strip().replace("gusset-indexes", "`package_indexes`")
            raise UvError(urls.redact(said))
        return (directory / output).read_text()

    def _python(self) -> str | Path:
        """uv runs this to read the metadata of old sdists. Only its minor version matters."""
        if self.interpreter.minor_version == "{}.{}".format(*sys.version_info):
            return sys.executable
        return ensure_interpreter(self.fetcher, self.host_interpreter)

    def _index_toml(self, problem: Problem) -> str:
        """Only a project can tie a package to an index that no other package may then come from.

        That makes it a direct requirement. `solve` drops it again if nothing else needs it.
        """
        supplied = {
            *problem.excludes,
            *problem.unused,
            *(meta.name for meta in problem.sources.values()),
        }
        chosen = {name: index for name, index in self.stack.package_indexes if name not in supplied}
        lines = ["[project]", 'name = "gusset-indexes"', 'version = "0"']
        lines += [f"dependencies = {json.dumps(list(chosen))}", "[tool.uv.sources]"]
        lines += (f'"{name}" = {{ index = {json.dumps(index)} }}' for name, index in chosen.items())
        for index in sorted(set(chosen.values())):
            url = self.fetcher.machine.named_index_url(index, self.stack.address)
            lines += [
                "[[tool.uv.index]]",
                f"name = {json.dumps(index)}",
                f"url = {json.dumps(url)}",
            ]
            lines.append("explicit = true")
        return "\n".join(lines)


def _filename(file: Mapping[str, Any]) -> str:
    path = unquote(urlsplit(file["url"]).path) if "url" in file else file["path"]
    return str(file.get("name") or path.rpartition("/")[2])


def _metadata_toml(metadata: Metadata) -> str:
    fields = {
        "name": metadata.name,
        "version": metadata.version,
        "requires-dist": metadata.requires,
        "provides-extra": metadata.extras,
    }
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in fields.items() if value)
    return f"[[dependency-metadata]]\n{''.join(lines)}"


def _stub_wheel(directory: Path, metadata: Metadata) -> Path:
    """A wheel with nothing but metadata, to stand for a source that has not been built."""
    stem = f"{metadata.name.replace('-', '_')}-{metadata.version}"
    lines = [
        *("Metadata-Version: 2.1", f"Name: {metadata.name}", f"Version: {metadata.version}"),
        *(f"Provides-Extra: {extra}" for extra in metadata.extras),
        *(f"Requires-Dist: {requirement}" for requirement in metadata.requires),
    ]
    path = directory / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines) + "\n")
    return path
