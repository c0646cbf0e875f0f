"""Listing the releases or the commits that lie between two pins."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from gusset.errors import GussetError
from gusset.model.platforms import Platform
from gusset.model.stacks.pins import Package, canonical_name
from gusset.model.stacks.stack import Stack
from gusset.stacks.resolving.wheel_choice import best_wheel
from gusset.stacks.sources.git import Git, Mirror
from gusset.store.context import Context
from gusset.store.network import index
from gusset.urls import HttpError


@dataclass(frozen=True)
class Commit:
    hash: str
    parents: tuple[str, ...]
    time: int
    subject: str


def releases(
    context: Context, stack: Stack, platform: Platform, old: Package, new: Package
) -> list[str]:
    """List the releases that the stack could install, from after `old` to before `new`."""
    if old.url or new.url:
        return []
    machine = context.machine
    url = machine.named_index_url(new.index, str(new)) if new.index else machine.index_url
    try:
        names = index.listing(context.client, url, new.name, may_be_flat=bool(new.index))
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
        version
        for version in found
        if low < version < high
        and version.local in (low.local, high.local)
        and (low.is_prerelease or high.is_prerelease or not version.is_prerelease)
    )
    return list(map(str, sorted(between, reverse=low != Version(old.version))))


def mirror(context: Context, stacks: Iterable[Stack], name: str, *commits: str) -> Mirror:
    """Return the mirror of the git source with that name, after fetching these commits."""
    for source in (source for stack in stacks for source in stack.all_git_sources):
        if canonical_name(source.name) == name:
            found = Mirror(context, source.name, source.url)
            for commit in commits:
                found.follow(commit)
            return found
    raise GussetError(f"No stack has the git source {name} any more, so its history is unknown.")


def commits(git: Git, old: str, new: str) -> list[Commit]:
    """List first parents from just after `old` up to `new`. There are none if `new` is older."""
    text = git(
        "log", "--first-parent", "--reverse", "-z", "--format=%H%n%P%n%ct%n%s", f"{old}..{new}"
    )
    found = []
    for record in filter(None, text.split("\0")):
        name, parents, time, subject = [*record.split("\n", 3), ""][:4]
        printable = subject.encode(errors="surrogateescape").decode(errors="replace")
        found.append(Commit(name, tuple(parents.split()), int(time), printable))
    return found
