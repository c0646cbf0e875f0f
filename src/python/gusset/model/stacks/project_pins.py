"""What a lock says of its stack's projects, beside the packages."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from gusset.model import codec
from gusset.model.codec import Pairs
from gusset.model.requests import Request
from gusset.model.stacks.pins import canonical_name, name_of
from gusset.model.stacks.stack import Choice, Followed, GitSource, Stack

FILE = "projects.json"
RULE = "project-requirements"  # For `waive`.
_EXTRA = re.compile(r"""\bextra\s*==\s*["']([^"']+)""")


@dataclass(frozen=True)
class ProjectPins:
    """An address that the projects' files spell out is here only as its digest."""

    git_sources: tuple[tuple[GitSource, tuple[str, ...]], ...] = ()  # Each with its extras.
    files: Pairs = ()  # The name and the address of each file that is on no index.
    # By the directory of each project whose requirements only its build backend knows.
    requirements: tuple[tuple[str, tuple[str, ...]], ...] = ()
    own: tuple[str, ...] = ()  # The projects' names, if there are such requirements.

    def with_addresses(self, followed: Followed, *, hidden: bool = False) -> ProjectPins:
        """Spell the addresses out, or hide them."""
        pairs = ((codec.digest(address), address) for address in followed.addresses)
        other = {address: digest for digest, address in pairs} if hidden else dict(pairs)
        return replace(
            self,
            git_sources=tuple(
                (replace(source, url=other.get(source.url, source.url)), extras)
                for source, extras in self.git_sources
            ),
            files=tuple((name, other.get(url, url)) for name, url in self.files),
        )


def with_git_sources(stack: Stack, sources: Iterable[tuple[GitSource, tuple[str, ...]]]) -> Stack:
    assert stack.followed
    ordered = tuple(sorted(sources, key=lambda pair: pair[0].name))
    return replace(stack, followed=replace(stack.followed, git_sources=ordered))


def chosen_requirements(
    requires_dist: Iterable[str], choice: Choice, own: Collection[str]
) -> tuple[str, ...]:
    """Keep the lines of a project's METADATA that bear on a stack, without their addresses."""
    chosen, found = {*choice.extras, *choice.test_groups}, set()
    for line in requires_dist:
        extras = set(map(canonical_name, _EXTRA.findall(line)))
        if name_of(line) not in own and (not extras or extras & chosen):
            found.add(re.sub(r"@\s*(\S+)", lambda url: f"@ {codec.digest(url[1])[:12]}", line))
    return tuple(sorted(found))


@dataclass(frozen=True)
class FollowRequest(Request[Followed]):
    """Read the files of a stack's projects, which are among the inputs."""

    handler = "stacks.reading.following:follow"

    stack: str
    choice: Choice
