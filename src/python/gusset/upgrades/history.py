"""What lies between two pins: releases on an index, or commits. And what a pin weighs."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from gusset.errors import GussetError
from gusset.platforms import Platform
from gusset.stacks.sources.git import Git, Mirror
from gusset.stacks.spec import Stack
from gusset.stacks.wheel_choice import best_wheel
from gusset.store import index
from gusset.store.fetch import Fetcher
from gusset.store.pins import Package, canonical_name
from gusset.store.urls import HttpError


@dataclass(frozen=True)
class Commit:
    hash: str
    parents: tuple[str, ...]
    time: int
    subject: str


def _index_url(fetcher: Fetcher, package: Package) -> str:
    if package.index:
        return fetcher.machine.named_index_url(package.index, str(package))
    return fetcher.machine.index_url


def releases(
    fetcher: Fetcher, stack: Stack, platform: Platform, old: Package, new: Package
) -> list[str]:
    """Those that the stack could install, from just after `old` to just before `new`."""
    try:
        names = index.listing(fetcher.client, _index_url(fetcher, new), new.name)
    except HttpError as error:
        raise GussetError(
            f"Could not list the releases of {new.name} on {error}.\n"
            "Check the network, and run this again: it resumes where it stopped."
        ) from None
    low, high = sorted((Version(old.version), Version(new.version)))
    found = set()
    for name in names:
        with suppress(ValueError):
            if name.endswith(".whl"):
                if best_wheel([name], stack.python, platform, stack.glibc):
                    found.add(parse_wheel_filename(name)[1])
            elif old.needs_build or new.needs_build:
                found.add(parse_sdist_filename(name)[1])
    between = (
        each
        for each in found
        if low < each < high
        and each.local in (low.local, high.local)
        and (low.is_prerelease or high.is_prerelease or not each.is_prerelease)
    )
    return list(map(str, sorted(between, reverse=low != Version(old.version))))


def mirror(fetcher: Fetcher, stacks: Iterable[Stack], name: str, *commits: str) -> Mirror:
    """The history of the git source with that name, with these commits in it."""
    for source in (source for stack in stacks for source in stack.all_git_sources):
        if canonical_name(source.name) == name:
            found = Mirror(fetcher, source.name, source.url)
            for commit in commits:
                found.follow(commit)
            return found
    raise GussetError(f"No stack has the git source {name} any more, so its history is unknown.")


def commits(git: Git, old: str, new: str) -> list[Commit]:
    """Along first parents, from just after `old` up to `new`. None, if `new` is the older."""
    text = git(
        "log", "--first-parent", "--reverse", "-z", "--format=%H%n%P%n%ct%n%s", f"{old}..{new}"
    )
    found = []
    for record in filter(None, text.split("\0")):
        name, parents, time, subject = [*record.split("\n", 3), ""][:4]
        printable = subject.encode(errors="surrogateescape").decode(errors="replace")
        found.append(Commit(name, tuple(parents.split()), int(time), printable))
    return found


def size(fetcher: Fetcher, package: Package) -> int | None:
    """Of its download, which is not made for this. None if that is not to be had."""
    if package.source:
        return None
    if (blob := fetcher.store.blob(package.sha256)).exists():
        return blob.stat().st_size
    try:
        url = _index_url(fetcher, package)
        return fetcher.client.size(
            index.locate(fetcher.client, url, package.name, package.filename)
        )
    except GussetError:
        return None
