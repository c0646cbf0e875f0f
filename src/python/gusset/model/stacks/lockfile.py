"""The files of a lock: pip-tools' format for packages, and JSON for the other pins."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from gusset.errors import GussetError
from gusset.files import decode_text
from gusset.model import codec, limits
from gusset.model.platforms import Platform
from gusset.model.stacks import project_pins
from gusset.model.stacks.lock_directories import lock_paths
from gusset.model.stacks.pins import (
    FOR_TESTS,
    REQUIRED,
    Environment,
    Interpreter,
    Package,
    canonical_name,
)
from gusset.model.stacks.stack import Lockable, Stack

T = TypeVar("T")

FORMAT = 1  # Of these files, and of the `inputs_document` whose digest they hold.

_BUILT = "# built: "
_PIN = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(?:\[[^\]]*\])?\s*==\s*([^\s;\\]+)(.*)")


def packages_file(platform: Platform) -> str:
    return f"{platform.slug}.txt"


def interpreter_file(platform: Platform) -> str:
    return f"python-{platform.slug}.json"


def render_packages(owner: Lockable, packages: Iterable[Package]) -> bytes:
    lines = [
        f"# Written by `{owner.fresh_lock_command}`. Do not edit.",
        f"# format: {FORMAT}",
        f"# inputs: {owner.inputs}",
    ]
    for package in sorted(packages, key=lambda package: package.name):
        if package.source:  # A comment to pip, which could not install it.
            lines += [
                f"{_BUILT}{package.name}=={package.version}",
                f"    # source: {package.source}",
            ]
        else:
            lines += [
                f"{package.name}=={package.version} \\",
                f"    --hash=sha256:{package.sha256}",
                f"    # file: {package.filename}",
            ]
        if package.index:
            lines.append(f"    # index: {package.index}")
        if len(package.via) == 1:
            lines.append(f"    # via {package.via[0]}")
        else:
            lines += ["    # via", *(f"    #   {cause}" for cause in package.via)]
    return "".join(f"{line}\n" for line in lines).encode()


def render_json(owner: Lockable, pins: object) -> bytes:
    document = {"format": FORMAT, "inputs": owner.inputs, "pins": pins}
    return f"{codec.dumps(document, indent=2)}\n".encode()


def render_pylock(environment: Environment, wheels: str) -> str:
    """Write pylock.toml (PEP 751) for other installers, naming files in the directory `wheels`."""
    lines = [
        'lock-version = "1.0"',
        'created-by = "gusset"',
        f'requires-python = "=={environment.interpreter.minor_version}.*"',
    ]
    if not environment.packages:
        lines.append("packages = []")  # The key is required.
    for package in environment.packages:
        path = json.dumps(f"{wheels}/{package.filename}")
        lines += ["", "[[packages]]", f'name = "{package.name}"', f'version = "{package.version}"']
        file = f'{{ path = {path}, hashes = {{ sha256 = "{package.sha256}" }} }}'
        lines.append(f"sdist = {file}" if package.needs_build else f"wheels = [{file}]")
    return "\n".join(lines) + "\n"


@dataclass
class ParsedPin:
    """A pin in pip-tools' format, with the comments that belong to it."""

    name: str
    version: str
    line: int
    hashes: list[str] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)
    via: list[str] = field(default_factory=list)


def parse_pins(text: str) -> Iterator[ParsedPin]:
    """Read what pip-compile, uv and Gusset write. Raises ValueError at a line that is no pin."""
    entry: ParsedPin | None = None
    in_via = False
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if match := _PIN.fullmatch(line.removeprefix(_BUILT)):
            if entry:
                yield entry
            entry, in_via = ParsedPin(canonical_name(match[1]), match[2], number), False
            line = match[3].strip()
        elif line and not line.startswith(("#", "--hash")):
            raise ValueError(f"line {number} is not a pinned requirement")
        if entry is None:
            continue
        options, _, comment = line.partition("#")
        entry.hashes += re.findall(r"--hash[= ]sha256:([0-9a-f]{64})\b", options)
        if via := re.fullmatch(r" via(?:\s+(.+))?", comment):
            in_via = not via[1]
            entry.via += [via[1]] if via[1] else []
        elif in_via and comment.startswith("  "):
            entry.via.append(comment.strip())
        elif note := re.fullmatch(r" (\w+): (\S+)", comment):
            entry.notes[note[1]] = note[2]
    if entry:
        yield entry


def check_size(owner: Lockable, path: str, size: int) -> None:
    fix = f"Restore it from git, or delete it and run {owner.fresh_lock_command}"
    limits.LOCK_FILE.check(size, f"{owner.address}: {path}", fix)


class MissingError(GussetError):
    pass


class NewerFormatError(GussetError):
    """A lock of a newer format. Even `generate-lockfiles` stops, rather than overwrite it."""


@dataclass(frozen=True)
class Lock:
    """The files in one lock directory, parsed on demand."""

    owner: Lockable
    files: Mapping[str, bytes]
    must_be_fresh: bool = True

    @classmethod
    def read(cls, owner: Lockable, build_root: Path) -> Lock:
        """Read the lock from disk, accepting a stale one."""
        files = {}
        for name, path in lock_paths(build_root / owner.lock_directory).items():
            check_size(owner, str(path.relative_to(build_root)), path.stat().st_size)
            files[name] = path.read_bytes()
        return cls(owner, files, must_be_fresh=False)

    def packages(self, platform: Platform) -> tuple[Package, ...]:
        return self.pins(packages_file(platform))

    def pins(self, name: str) -> tuple[Package, ...]:
        text = self._text(name)
        header = dict(re.findall(r"^# (format|inputs): (\w+)[ \t]*$", text, re.MULTILINE))
        self._check_header(name, header.get("format"), header.get("inputs"))
        try:
            urls = {**dict(self.of_projects().files), **self.owner.wheel_urls}
            packages = tuple(_package(entry, urls) for entry in parse_pins(text))
            _check_graph(packages)
        except ValueError as error:
            raise self.unusable(name, f"is damaged: {error}") from None
        return packages

    def of_projects(self) -> project_pins.ProjectPins:
        followed = self.owner.followed if isinstance(self.owner, Stack) else None
        if not (followed and project_pins.FILE in self.files):
            return project_pins.ProjectPins()
        return self.json(project_pins.FILE, project_pins.ProjectPins).with_addresses(followed)

    def interpreter(self, platform: Platform) -> Interpreter:
        return self.json(interpreter_file(platform), Interpreter)

    def json(self, name: str, cls: type[T]) -> T:
        text = self._text(name)
        try:
            document = json.loads(text)
            self._check_header(name, str(document.get("format")), document.get("inputs"))
            return codec.decode(cls, document.get("pins"))
        except (ValueError, AttributeError, RecursionError) as error:
            raise self.unusable(name, f"is damaged: {error}") from None

    def is_fresh(self, name: str) -> bool:
        return any(inputs in self._text(name) for inputs in self.owner.fresh_inputs)

    def _text(self, name: str) -> str:
        if name not in self.files:
            raise MissingError(str(self.unusable(name, "is missing")))
        try:
            text = decode_text(self.files[name], name)
        except GussetError:
            raise self.unusable(name, "is not UTF-8. Save it as UTF-8, or lock again") from None
        if marker := re.search(r"^(<{7}|={7}|>{7})", text, re.MULTILINE):
            line = text.count("\n", 0, marker.start()) + 1
            raise self.unusable(name, f"has a merge conflict marker at line {line}")
        return text

    def _check_header(self, name: str, version: str | None, inputs: str | None) -> None:
        if not version or not version.isdecimal():
            raise self.unusable(name, "is damaged: it has no format version")
        if int(version) > FORMAT:
            raise NewerFormatError(
                f"{self.owner.address}: {self.owner.lock_directory}/{name} has format {version}, "
                f"and this Gusset reads formats up to {FORMAT}.\n"
                "Upgrade Gusset, or delete the file to lock again from nothing."
            )
        if self.must_be_fresh and inputs not in self.owner.fresh_inputs:
            has_projects = isinstance(self.owner, Stack) and self.owner.followed
            cause = (
                "the target, its projects' requirements or uv.lock"
                if has_projects
                else "the target"
            )
            raise self.unusable(name, f"is stale: {cause} has changed since it was written")

    def unusable(self, name: str, problem: str) -> GussetError:
        has_pins = self.files and problem.startswith(("is stale", "is missing"))
        owner = self.owner
        return GussetError(
            f"{owner.address}: the lock {owner.lock_directory}/{name} {problem}.\n"
            f"Run {owner.fresh_lock_command}{' --gusset-keep-pins' if has_pins else ''}"
        )


def _package(entry: ParsedPin, urls: Mapping[str, str]) -> Package:
    via = tuple(cause if cause.startswith("-r ") else canonical_name(cause) for cause in entry.via)
    if "source" in entry.notes and via:
        return Package(entry.name, entry.version, "", "", via, source=entry.notes["source"])
    if len(entry.hashes) != 1 or "file" not in entry.notes or not entry.via:
        raise ValueError(
            f"{entry.name}, at line {entry.line}, needs one hash, a `# file:` and a `# via`"
        )
    filename = entry.notes["file"]
    named = filename.partition("-")[2].partition("-")[0]
    if "/" in filename or (filename.endswith(".whl") and not _same_version(named, entry.version)):
        raise ValueError(f"{entry.name} {entry.version}, at line {entry.line}, names {filename}")
    index, url = entry.notes.get("index", ""), urls.get(filename, "")
    return Package(entry.name, entry.version, filename, entry.hashes[0], via, index, url=url)


def _same_version(one: str, other: str) -> bool:
    """Compare only release numbers: that catches an edited version, however a file spells it."""
    numbers = [
        re.sub(r"(\.0+)+$", "", re.split(r"[^\d.]", text)[0].strip(".")) for text in (one, other)
    ]
    return len({re.sub(r"\b0+(?=\d)", "", text) for text in numbers}) == 1


def _check_graph(packages: tuple[Package, ...]) -> None:
    names = Counter(package.name for package in packages)
    for package in packages:
        if names[package.name] > 1:
            raise ValueError(f"{package.name} is pinned twice")
        for cause in package.via:
            if cause not in names and cause not in (REQUIRED, FOR_TESTS):
                raise ValueError(f"{package.name} is there for {cause}, which is not pinned")
