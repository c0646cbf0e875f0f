"""Finding what a project's tests require, wherever projects keep that."""

from __future__ import annotations

import configparser
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from gusset.adoption.members import Member
from gusset.adoption.pythons import allows
from gusset.adoption.reader import Reader
from gusset.errors import GussetError
from gusset.files import decode_text
from gusset.model.stacks.pins import canonical_name

_TEST = r"(tests?|testing|unit-?tests?)"
_DEV = r"(dev|devel|develop|development)"
_NAME = rf"({_TEST}|{_DEV})"
_FILE = re.compile(
    rf"((requirements|reqs)/)?(requirements[-_.]{_NAME}|{_NAME}[-_.]requirements)\.(in|txt)"
    rf"|(requirements|reqs)/{_NAME}\.(in|txt)|{_TEST}/(test[-_])?requirements([-_]{_TEST})?\.(in|txt)"
)
_CHORE = re.compile(r"docs?|documentation|release|publish|deploy")
_HATCH_ENVIRONMENTS = ("default", "test", "tests", "hatch-test")


def usual_groups(known: Collection[str]) -> list[str]:
    """Choose the extras and groups that are for tests or development, by their names."""
    chosen = [name for name in known if re.fullmatch(_NAME, name)]
    if not any(re.fullmatch(_TEST, name) for name in chosen):
        chosen += (name for name in known if re.search(rf"\b{_TEST}\b", name))
    return sorted(chosen)


def for_other_pythons(member: Member, python: str) -> Iterator[str]:
    """Name the groups that uv is told to install only on other versions of Python."""
    for name, settings in member.table("tool.uv.dependency-groups").items():
        wanted = settings.get("requires-python", "") if isinstance(settings, dict) else ""
        if not allows(str(wanted), python):
            yield canonical_name(name)


def without_other_chores(items: Iterable[object]) -> list[object]:
    """Drop the groups for documents and releases that a `dev` group includes. No test uses them."""
    return [
        item
        for item in items
        if not (isinstance(item, dict) and _CHORE.fullmatch(str(item.get("include-group"))))
    ]


def usual_files(member: Member, files: Iterable[str]) -> list[str]:
    """Find the requirement files for tests. What people write comes before what is compiled."""
    prefix = posixpath.join(member.directory, "")
    found = [f for f in files if f.startswith(prefix) and _FILE.fullmatch(f.removeprefix(prefix))]
    return [path for path in found if path.endswith(".in") or f"{path[:-4]}.in" not in found]


def from_task_runners(member: Member, reader: Reader) -> Iterator[tuple[str, list[str]]]:
    """Yield what Hatch and tox install for tests, each with where it is declared."""
    declared, expander = member.declared, reader.expander
    for name in _HATCH_ENVIRONMENTS:
        keys = f"tool.hatch.envs.{name}"
        items = [
            *member.listed(f"{keys}.dependencies"),
            *member.listed(f"{keys}.extra-dependencies"),
        ]
        found = expander.items(declared, items)
        yield f"[{keys}]", found + expander.selected(declared, member.listed(f"{keys}.features"))

    lines, groups = _tox_ini(reader.root, path := posixpath.join(member.directory, "tox.ini"))
    if not (lines or groups):
        path, keys = declared.path, "tool.tox.env_run_base"
        lines = [item for item in member.listed(f"{keys}.deps") if isinstance(item, str)]
        groups = [*member.listed(f"{keys}.extras"), *member.listed(f"{keys}.dependency_groups")]
    # A line for only some of tox's environments starts with their names and a colon.
    plain = (re.sub(r"\{tox_?(inidir|root)\}/", "", line) for line in lines)
    always = (line for line in plain if not re.match(r"[\w!,{}. -]+:\s", line) and "{" not in line)
    found = [requirement for line in always for requirement in reader.line(line, path)]
    known = {*declared.extras, *declared.groups}
    found += expander.selected(declared, known.intersection(map(canonical_name, map(str, groups))))
    yield f"tox's settings in {path}", found


def _tox_ini(root: Path, name: str) -> tuple[Sequence[str], Sequence[str]]:
    """Read the requirements, and the extras and groups, of tox's default environment."""
    settings = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#",))
    try:
        settings.read_string(
            decode_text((root / name).read_bytes(), name) if (root / name).is_file() else ""
        )
    except configparser.Error:
        raise GussetError(f"{name} is not an INI file. Correct it.") from None
    deps, *groups = (
        settings.get("testenv", key, fallback="") for key in ("deps", "extras", "dependency_groups")
    )
    lines = [line.strip() for line in deps.splitlines() if line.strip()]
    return lines, re.findall(r"[\w.-]+", " ".join(groups))
