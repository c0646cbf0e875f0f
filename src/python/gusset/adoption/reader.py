"""Taking requirements one at a time, so that a line that no stack can have costs no other."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs

from gusset.errors import GussetError
from gusset.model.stacks.pins import name_of
from gusset.model.stacks.stack import GitSource
from gusset.stacks.reading import requirement_files
from gusset.stacks.reading.pyprojects import Declared, Expander
from gusset.stacks.reading.requirements import declared_requirement, normalise
from gusset.urls import has_credentials, redact

_GIT = re.compile(
    r"(?:-e\s+)?(?:(?P<name>[^@\s]+)\s*@\s*)?git\+(?P<url>\w+://[^/]*/[^@#\s]*)"
    r"(?:@(?P<ref>[^#\s]+))?(?:#(?P<options>\S*))?\s*(?P<marker>;.*)?"
)
_BY_PATH = re.compile(r"(?:(?:-e|--editable)[\s=]+)?(\.[^\[\s]*)(\[.*\])?")


@dataclass
class Reader:
    root: Path
    projects: Mapping[str, Declared]  # The repository's own, by directory.
    git_sources: dict[str, GitSource] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)
    # The files that a stack cannot name as they are, because of a line that was left or rewritten.
    altered: set[str] = field(default_factory=set)

    @property
    def expander(self) -> Expander:
        own = {project.name: project for project in self.projects.values() if project.name}
        return Expander(own, self.requirement)

    def requirement(self, text: str, origin: str) -> str:
        """Spell a requirement for a stack, and note any git source. Returns "" if it is left."""
        try:
            git = _GIT.fullmatch(text)
            # Over SSH, a user without a password is no secret.
            if not git or has_credentials(re.sub(r"^ssh://[\w.-]+@", "ssh://", git["url"])):
                return declared_requirement(text, origin)
            options = {key: values[0] for key, values in parse_qs(git["options"] or "").items()}
            name = git["name"] or options.get("egg") or Path(git["url"]).stem
            if not git["name"] or text.startswith("-"):
                self.altered.add(origin.partition(":")[0])
            self.git_sources[name_of(name)] = GitSource(
                name_of(name), git["url"], git["ref"] or "", options.get("subdirectory", "")
            )
            return normalise(f"{name}{git['marker'] or ''}", origin)
        except GussetError as error:
            self._leave(origin, str(error))
            return ""

    def file(self, name: str, within: tuple[str, ...] = ()) -> list[str]:
        """Read a file in pip's format, and those that it includes for requirements."""
        found = []
        for number, line in requirement_files.logical_lines(name, (self.root / name).read_bytes()):
            found += self.line(line, f"{name}:{number}", (*within, name))
        if name in self.altered:
            self.altered.update(within)
        return found

    def line(self, line: str, origin: str, within: tuple[str, ...] = ()) -> list[str]:
        name, _, number = origin.partition(":")
        if (by_path := _BY_PATH.fullmatch(line)) and (project := self._project(by_path[1], name)):
            self.altered.add(name)
            return self.expander.items(project, [project.name + (by_path[2] or "")])
        if not line.startswith("-") or _GIT.fullmatch(line):
            if name_of(line) in self.expander.own:
                self.altered.add(name)
            return self.expander.items(Declared(origin), [line])
        padded = b"\n" * (int(number or 1) - 1) + line.encode()  # So that errors have its number.
        try:
            includes = requirement_files.parse_text(name, padded, ()).includes
        except GussetError as error:
            self._leave(origin, str(error))
            return []
        found = []
        for other, is_constraints in includes:
            if other.startswith(("../", "/")) or not (self.root / other).is_file():
                self._leave(origin, f"{origin} includes no file of this repository.")
            elif other not in within:
                included = self.file(other, within)
                found += [] if is_constraints else included
        return found

    def _project(self, path: str, file: str) -> Declared | None:
        """Find a project by its path: from the top as pip takes it, or else from the file."""
        places = (
            posixpath.normpath(posixpath.join(d, path)) for d in ("", posixpath.dirname(file))
        )
        found = (self.projects.get("" if place == "." else place) for place in places)
        return next((project for project in found if project and project.name), None)

    def _leave(self, origin: str, reason: str) -> None:
        self.altered.add(origin.partition(":")[0])
        if redact(reason) not in self.refused:
            self.refused.append(redact(reason))
