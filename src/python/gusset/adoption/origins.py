"""Where uv and Poetry take packages from: named indexes, git repositories and addresses."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gusset.adoption.members import Member
from gusset.adoption.reader import Reader
from gusset.model.stacks.pins import canonical_name
from gusset.stacks.reading import poetry
from gusset.stacks.reading.requirement_files import applies


@dataclass
class Origins:
    main_index: str = ""
    indexes: dict[str, str] = field(default_factory=dict)  # URLs by name.
    package_indexes: dict[str, str] = field(default_factory=dict)
    by_url: dict[str, str] = field(default_factory=dict)  # Requirements, by package.
    excludes: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    # The indexes in which the tool looks for any package. Gusset wants to be told which.
    searched: list[str] = field(default_factory=list)

    @property
    def package_urls(self) -> dict[str, str]:
        return {package: self.indexes[name] for package, name in self.package_indexes.items()}

    @property
    def used_indexes(self) -> dict[str, str]:
        return {name: self.indexes[name] for name in sorted(self.package_indexes.values())}

    def follow_lock(self, urls: Mapping[str, str]) -> None:
        """Take each package from the index that a lock took it from."""
        names = {self.indexes[name].rstrip("/"): name for name in self.searched}
        for package, url in urls.items():
            if name := names.get(_without_login(url).rstrip("/")):
                self.package_indexes.setdefault(package, name)


def find_origins(
    members: Sequence[Member],
    reader: Reader,
    required: Collection[str],
    chosen: Collection[str],
    environment: Mapping[str, str],
) -> Origins:
    """Read the origins of the `required` packages, given the `chosen` extras and groups."""
    found = Origins()
    for member in reversed(members):  # The top project has the last word.
        _read_indexes(member, found)
    for member in reversed(members):
        for name, source in member.sources():
            only_for = canonical_name(str(source.get("extra") or source.get("group") or ""))
            is_chosen = not only_for or only_for in chosen
            if name in required and is_chosen and applies(source.get("marker"), environment):
                _read_source(name, source, member.declared.path, reader, found)
    return found


def _read_indexes(member: Member, found: Origins) -> None:
    listed = [*member.listed("tool.uv.index"), *member.listed("tool.poetry.source")]
    extra = member.listed("tool.uv.extra-index-url")
    for number, index in enumerate([*listed, *({"url": url} for url in extra)], start=1):
        name = str(index.get("name", f"index-{number}")) if isinstance(index, dict) else "pypi"
        if name.lower() == "pypi":  # That is the main index, or this machine's mirror of it.
            continue
        if not re.match(r"https?://", url := str(index.get("url", ""))):
            found.left.append(f"The index {name}, whose address is no http or https URL.")
            continue
        found.indexes[name] = _without_login(url)
        if found.indexes[name] != url:
            found.left.append(f"The login in the address of the index {name}. Put it in ~/.netrc.")
        if index.get("default"):
            found.main_index = found.indexes[name]
        elif not (index.get("explicit") or index.get("priority") == "explicit"):
            found.searched.append(name)
    for key in ("index-url", "find-links", "constraint-dependencies"):
        if member.table("tool.uv").get(key):
            found.left.append(f"[tool.uv].{key} in {member.declared.path}.")


def _read_source(
    name: str, source: Mapping[str, Any], path: str, reader: Reader, found: Origins
) -> None:
    if (index := str(source.get("index") or source.get("source"))) in found.indexes:
        found.package_indexes[name] = index
    elif "git" in source or "url" in source:
        location = {
            key: source[key] for key in source if key not in ("extras", "markers", "python")
        }
        for text in poetry.requirements(path, name, location):
            requirement = reader.requirement(text.strip(), path)
            if " @ " in requirement:
                found.by_url[name] = requirement
            elif not requirement:
                found.excludes.append(name)  # The index's package of that name may be anyone's.
    elif "path" in source:
        found.excludes.append(name)
        found.left.append(f"{name}, whose path in {path} is no project of this repository.")


def _without_login(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", url).partition("?")[0]
