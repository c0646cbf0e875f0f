"""The pins in other tools' locks, from which a stack's first lock starts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from gusset.errors import GussetError
from gusset.files import decode_text
from gusset.model.platforms import AMD64, Platform
from gusset.model.stacks.pins import canonical_name, name_of
from gusset.stacks.reading.requirement_files import applies, logical_lines, marker_environment
from gusset.stacks.reading.toml_files import parse_toml

_PIN = re.compile(r"\w[\w.-]*\s*(?:\[.*?\])?\s*===?\s*(\d[\w.+!-]*)\s*(?:;(.*))?")
# uv writes the choice among conflicting extras into markers, as `extra == 'extra-3-lab-cpu'`.
_EXTRA = re.compile(r"extra == '([^']+)'")


@dataclass(frozen=True)
class ForeignPins:
    versions: dict[str, str] = field(default_factory=dict)
    commits: dict[str, str] = field(default_factory=dict)  # Of the packages that come from git.
    indexes: dict[str, str] = field(default_factory=dict)  # URLs, where the lock has them.


@dataclass(frozen=True)
class _Entry:
    name: str
    version: str
    markers: tuple[str, ...] = ()  # It is for wherever any of these applies.
    index: str = ""
    commit: str = ""


def read_pins(
    path: str,
    content: bytes,
    python: str,
    platform: Platform = AMD64,
    indexes: Mapping[str, str] | None = None,
) -> ForeignPins | None:
    """Read what a file pins for a Python and platform. Returns None if it is no lock at all.

    A universal lock pins a package several times, each under a marker or from another index.
    `indexes` has the URL that a package is to come from, if that is not the main index.
    """
    environment = marker_environment(python, platform)
    # Rye's requirements.lock is in pip's format.
    if content and re.search(r"(\.toml|(uv|poetry)[^/]*\.lock)$", path):
        entries = _toml_entries(path, parse_toml(path, decode_text(content, path)))
    else:
        pins = filter(None, (_PIN.fullmatch(line) for _, line in logical_lines(path, content)))
        entries = [_Entry(name_of(pin[0]), pin[1], (pin[2] or "",)) for pin in pins]
        if not entries:
            return None

    def fits(entry: _Entry, extra: str) -> bool:
        return any(applies(m, {**environment, "extra": extra}) for m in entry.markers or ("",))

    def rank(entry: _Entry) -> tuple[bool, bool, bool]:
        wanted = (indexes or {}).get(entry.name, "").rstrip("/")
        is_wanted = bool(wanted) and entry.index.rstrip("/") == wanted
        return is_wanted, fits(entry, ""), "+" not in entry.version  # The main index has no such.

    possible = (
        entry
        for entry in entries
        if any(fits(entry, extra) for extra in ("", *_EXTRA.findall(" ".join(entry.markers))))
    )
    chosen = {entry.name: entry for entry in sorted(possible, key=rank)}.values()
    return ForeignPins(
        {entry.name: entry.version for entry in chosen if entry.version and not entry.commit},
        {entry.name: entry.commit for entry in chosen if entry.commit},
        {entry.name: entry.index for entry in chosen if entry.index},
    )


def _toml_entries(path: str, document: Mapping[str, Any]) -> list[_Entry]:
    try:
        if "lock-version" in document:
            version, newest, read = document["lock-version"], 1, _pylock_entries
        elif "version" in document:
            version, newest, read = document["version"], 1, _uv_entries
        else:
            version, newest, read = document["metadata"].get("lock-version", 1), 2, _poetry_entries
        if int(str(version).partition(".")[0]) > newest:
            raise GussetError(
                f"{path} has version {version} of its format, and this Gusset reads versions up "
                f"to {newest}.\nUpgrade Gusset, or export the lock as requirements.txt and put "
                "that in its place."
            )
        return list(read(document))
    except (KeyError, TypeError, ValueError, AttributeError):
        raise GussetError(
            f"{path} is not a lock as uv or Poetry writes it, nor a pylock.toml. Restore it from "
            "git, or write it again with its tool."
        ) from None


def _uv_entries(document: Mapping[str, Any]) -> Iterator[_Entry]:
    for package in document.get("package", ()):
        source = package["source"]
        if source.keys() & {"registry", "git", "url"}:  # The others are the workspace's own.
            yield _Entry(
                canonical_name(package["name"]),
                package.get("version", ""),
                tuple(package.get("resolution-markers", ())),
                source.get("registry", ""),
                source.get("git", "").partition("#")[2],
            )


def _poetry_entries(document: Mapping[str, Any]) -> Iterator[_Entry]:
    for package in document.get("package", ()):
        source, markers = package.get("source", {}), package.get("markers", "")
        # With a marker for only some of its groups, the others need it everywhere.
        by_group = markers if isinstance(markers, dict) else {}
        listed = [by_group.get(group, "") for group in package.get("groups", ())]
        if source.get("type") not in ("directory", "file"):
            yield _Entry(
                canonical_name(package["name"]),
                package["version"],
                tuple(listed) if by_group else (markers,),
                source["url"] if source.get("type") == "legacy" else "",
                source.get("resolved_reference", ""),
            )


def _pylock_entries(document: Mapping[str, Any]) -> Iterator[_Entry]:
    for package in document["packages"]:
        # Which extras and groups are wanted is for the stack's requirements to say.
        marker = re.sub(
            r"""["'][^"']*["'] (not )?in (extras|dependency_groups)""",
            "os_name != ''",
            package.get("marker", ""),
        )
        if "directory" not in package:
            yield _Entry(
                canonical_name(package["name"]),
                package.get("version", ""),
                (marker,),
                package.get("index", ""),
                package.get("vcs", {}).get("commit-id", ""),
            )
