"""Finding what a project's tests require, and how they mark the cases that need devices."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from gusset.adoption.members import Member
from gusset.adoption.pythons import allows
from gusset.model.stacks.pins import canonical_name
from gusset.model.tests.collection import SETTINGS_FILES
from gusset.stacks.reading.projects import TOX

_TEST = r"(tests?|testing|unit-?tests?)"
_DEV = r"(dev|devel|develop|development)"
_NAME = rf"({_TEST}|{_DEV})"
_FILE = re.compile(
    rf"((requirements|reqs)/)?(requirements[-_.]{_NAME}|{_NAME}[-_.]requirements)\.(in|txt)"
    rf"|(requirements|reqs)/{_NAME}\.(in|txt)|{_TEST}/(test[-_])?requirements([-_]{_TEST})?\.(in|txt)"
)
_CHORE = re.compile(r"docs?|documentation|release|publish|deploy")
_HATCH_ENVIRONMENTS = ("default", "test", "tests", "hatch-test")
_TEST_FILE = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py|(.*/)?tests?/.*(?<!__init__)\.py")
_DEVICE = rb"((?:(?:requires?|needs|uses)_)?(?:gpu|cuda|tpu)(?:_only|_test)?)"
_MARKER = re.compile(rb"mark\." + _DEVICE + rb"\b")
_DECLARED_MARKER = re.compile(
    rb"""(?m)(?:^\s+|["']|markers\s*=\s*)""" + _DEVICE + rb"(?:\(.*\))?\s*:"
)


def usual_groups(members: Sequence[Member], python: str) -> list[str]:
    """Choose the extras and groups for tests, and after those the ones for development."""
    known = {name for each in members for name in each.names if not name.startswith("hatch-")}
    known.difference_update(*(_for_other_pythons(each, python) for each in members))
    chosen = [name for name in known if re.fullmatch(_TEST, name)]
    chosen = sorted(chosen or (name for name in known if re.search(rf"\b{_TEST}\b", name)))
    for_development = sorted(name for name in known if re.fullmatch(_DEV, name))
    lean = [name for name in for_development if not any(_has_chores(m, name) for m in members)]
    return [*chosen, *(lean if chosen else for_development)]


def _for_other_pythons(member: Member, python: str) -> Iterator[str]:
    """Name the groups that uv is told to install only on other versions of Python."""
    for name, settings in member.table("tool.uv.dependency-groups").items():
        wanted = settings.get("requires-python", "") if isinstance(settings, dict) else ""
        if not allows(str(wanted), python):
            yield canonical_name(name)


def _has_chores(member: Member, group: str) -> bool:
    """Say whether a group includes one for documents or releases, which no test uses."""
    included = (
        i.get("include-group") for i in member.declared.groups.get(group, ()) if isinstance(i, dict)
    )
    return any(_CHORE.fullmatch(str(name)) for name in included)


def usual_files(member: Member, files: Iterable[str]) -> list[str]:
    """Find the requirement files for tests. What people write comes before what is compiled."""
    prefix = posixpath.join(member.directory, "")
    found = [f for f in files if f.startswith(prefix) and _FILE.fullmatch(f.removeprefix(prefix))]
    return [path for path in found if path.endswith(".in") or f"{path[:-4]}.in" not in found]


def of_task_runners(member: Member) -> list[str]:
    """Name the groups that Hatch and tox install for tests."""
    names = [TOX, *member.tox_groups]
    for environment in _HATCH_ENVIRONMENTS:
        features = member.listed(f"tool.hatch.envs.{environment}.features")
        names += (f"hatch-{environment}", *map(canonical_name, map(str, features)))
    return [name for name in dict.fromkeys(names) if name in member.names]


def has_tests(files: Iterable[str]) -> bool:
    return any(map(_TEST_FILE.fullmatch, files))


def device_marker(root: Path, files: Collection[str]) -> str:
    """Find the marker with which most cases ask for a device, or one that the settings declare."""
    counts: Counter[bytes] = Counter()
    for path in (path for path in files if (root / path).is_file()):
        if _TEST_FILE.fullmatch(path) or path.endswith("conftest.py"):
            counts.update(_MARKER.findall((root / path).read_bytes()))
        if posixpath.basename(path) in (*SETTINGS_FILES, "conftest.py"):
            _, _, rest = (root / path).read_bytes().partition(b"markers")
            counts.update(_DECLARED_MARKER.findall(b"markers" + rest))
    return counts.most_common(1)[0][0].decode() if counts else ""
