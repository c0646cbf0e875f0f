"""Resolving requirements to one file for each package, with uv."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import tomllib
from packaging import tags
from packaging.utils import parse_wheel_filename
from uv import find_uv_bin

from gusset.errors import GussetError
from gusset.platforms import Platform, version_tuple
from gusset.stacks.lockfile import parse_entries
from gusset.stacks.spec import Stack
from gusset.store import urls
from gusset.store.fetch import Fetcher
from gusset.store.pins import Interpreter, Package

_OLD_MANYLINUX_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


@dataclass(frozen=True)
class Resolver:
    fetcher: Fetcher
    stack: Stack
    platform: Platform
    interpreter: Interpreter
    # uv's cache lives here for one run, because its entries hold URLs, credentials included.
    scratch: Path

    def resolve(self, preferred: Mapping[str, str], upgrade: Sequence[str]) -> tuple[Package, ...]:
        """Take the newest versions, except that `preferred` ones stay where they can."""
        self._write("requirements", self.stack.requirements)
        self._write("test-runner", self.stack.test_runner)
        self._write("pins.txt", [f"{name}=={version}" for name, version in preferred.items()])
        # uv gives the graph in one format and the files in another, so it is asked twice.
        upgrades = [f"--upgrade-package={name}" for name in upgrade]
        self._compile("requirements", "test-runner", "--output-file=pins.txt", *upgrades)
        self._compile("pins.txt", "--no-deps", "--output-file=pylock.toml")
        listing = tomllib.loads((self._directory / "pylock.toml").read_text())["packages"]
        files = {package["name"]: package for package in listing}
        return tuple(
            Package(
                entry.name, entry.version, *self._best_file(files[entry.name]), tuple(entry.via)
            )
            for entry in parse_entries((self._directory / "pins.txt").read_text())
        )

    @property
    def _directory(self) -> Path:
        return self.scratch / self.platform.slug

    def _write(self, name: str, lines: Sequence[str]) -> None:
        self._directory.mkdir(exist_ok=True)
        (self._directory / name).write_text("".join(f"{line}\n" for line in lines))

    def _compile(self, *arguments: str) -> None:
        machine = self.fetcher.machine
        manylinux = f"manylinux_{self.stack.glibc.replace('.', '_')}"
        result = subprocess.run(
            [
                *(find_uv_bin(), "pip", "compile", "--quiet", "--no-config", "--no-header"),
                f"--cache-dir={self.scratch / 'cache'}",
                f"--python={sys.executable}",
                f"--python-version={self.interpreter.version}",
                f"--python-platform={self.platform.machine}-{manylinux}",
                "--only-binary=:all:",
                *arguments,
            ],
            env={**machine.client_environ(), "UV_DEFAULT_INDEX": machine.index_url},
            cwd=self._directory,
            capture_output=True,
            text=True,
        )
        if result.returncode:
            raise self._failure(urls.redact(result.stderr.strip()))

    def _failure(self, output: str) -> GussetError:
        index = urls.origin(self.fetcher.machine.index_url)
        if "No space left on device" in output:
            fix = "The disk is full. Free some space, or point GUSSET_CACHE at a larger disk"
        elif "No solution found" in output and "authentication" not in output:
            fix = (
                f"These requirements cannot be met from {index}. Change the stack's `requirements`"
            )
        else:
            fix = f"Check that the index {index} can be reached, or set [gusset].index_url"
        return GussetError(
            f"{self.stack.address} could not be locked for {self.platform.name}:\n{output}\n"
            f"{fix}, then run {self.stack.lock_command}"
        )

    def _best_file(self, package: Mapping[str, Any]) -> tuple[str, str]:
        """The name and hash of the wheel that pip would choose on the stack's platform."""
        ranks = {tag: -rank for rank, tag in reversed(list(enumerate(self._supported_tags())))}
        candidates = []
        for wheel in package.get("wheels", ()):
            path = unquote(urlsplit(wheel["url"]).path) if "url" in wheel else wheel["path"]
            filename = wheel.get("name") or path.rpartition("/")[2]
            _, _, build, wheel_tags = parse_wheel_filename(filename)
            if supported := [ranks[tag] for tag in wheel_tags if tag in ranks]:
                sha256 = wheel.get("hashes", {}).get("sha256", "")
                candidates.append((max(supported), build, filename, sha256))
        if not candidates:
            raise self._failure(f"No solution found: {package['name']} has no suitable wheel.")
        _, _, filename, sha256 = max(candidates)
        return filename, sha256 or self.fetcher.hash_of(package["name"], filename)

    def _supported_tags(self) -> list[tags.Tag]:
        machine = self.platform.machine
        platforms = []
        for minor in range(version_tuple(self.stack.glibc)[1], 4, -1):
            platforms.append(f"manylinux_2_{minor}_{machine}")
            if minor in _OLD_MANYLINUX_NAMES:
                platforms.append(f"{_OLD_MANYLINUX_NAMES[minor]}_{machine}")
        platforms.append(f"linux_{machine}")
        version = version_tuple(self.interpreter.minor_version)
        abi = f"cp{version[0]}{version[1]}"
        return [
            *tags.cpython_tags(version, [abi], platforms),
            *tags.compatible_tags(version, abi, platforms),
        ]
