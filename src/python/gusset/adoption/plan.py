"""All that `gusset init` would write and say. Nothing is written until all of it is known."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gusset.adoption import pants_toml, project, release, starter, workflows
from gusset.adoption.members import Member
from gusset.adoption.places import Places
from gusset.adoption.project import Choices, Found
from gusset.errors import GussetError
from gusset.files import decode_leniently
from gusset.model import pants_versions
from gusset.quoting import first_few
from gusset.stacks.reading.projects import list_files
from gusset.stacks.reading.toml_files import entry, read_toml

_IGNORED = ("/.pants.d/", "/.pids/", "/.pants.workdir.file_lock*", "/dist/")
# core.autocrlf would change the bytes of these, whose hashes are pinned.
_ATTRIBUTES = (f"/{release.ARCHIVE} -text", "*.patch -text", "*.diff -text")
_BAZEL = ("MODULE.bazel", "WORKSPACE", "WORKSPACE.bazel")
_STRAY_DIRECTORY = (
    "Outside Gusset, setuptools will take images/ for a package, and refuse to choose. To keep "
    "`pip install .` working, name yours in [tool.setuptools.packages.find].include."
)
_NO_RUFF = (
    "The project does not use ruff, so `lint` and `fmt` are off: see [gusset-ruff] in pants.toml."
)
_NEXT = """Next:
  {pants} generate-lockfiles{resolves}
  {pants} test ::
  {pants} package ::"""


@dataclass
class Proposal:
    files: dict[str, bytes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def _read_pants_toml(root: Path) -> Mapping[str, Any]:
    document = read_toml(root, "pants.toml")
    for section in ("GLOBAL", "python", "python-infer", "changed"):
        entry("pants.toml", document, section, dict)
    return document


def _has_own_pants(root: Path) -> bool:
    """Whether the repository keeps the way in which it starts Pants, and gets no ./pants."""
    if not (root / "pants.toml").exists() or release.is_launcher(root / "pants"):
        return False
    is_ours = pants_toml.version_in(read_toml(root, "pants.toml")) == pants_versions.OWN
    return not is_ours or os.path.lexists(root / "pants") or release.is_launcher(root / "gusset")


def _release_files(root: Path) -> dict[str, bytes]:
    left_out = "pants" if _has_own_pants(root) else ""
    return {name: content for name, content in release.files().items() if name != left_out}


def upgrade(root: Path) -> Proposal:
    if not release.is_launcher(root / "gusset"):
        raise GussetError(
            f"{root} has no launchers that `gusset init` wrote, so there is nothing to upgrade. "
            "Run it without --upgrade."
        )
    pants_toml.check_version(_read_pants_toml(root))
    files = {
        name: new for name, new in _release_files(root).items() if not _holds(root / name, new)
    }
    return Proposal(files, [] if files else ["This repository already has this Gusset."])


def adopt(root: Path, chosen: Choices, *, with_workflows: bool = False) -> Proposal:
    has_pants = (root / "pants.toml").exists()
    document = _read_pants_toml(root)
    has_own_pants = _has_own_pants(root)
    additions = pants_toml.additions(document, has_own_pants=has_own_pants) if has_pants else []
    proposal = Proposal()
    foreign = _launchers(root, proposal)
    if additions or (foreign and has_pants):
        suggestions = pants_toml.suggestions(document, has_own_pants=has_own_pants)
        proposal.notes.append(_instructions(additions, suggestions, foreign))
        return _checked(root, proposal)
    if foreign:
        raise GussetError(
            f"{root / foreign[0]} is in the way of a file that Gusset needs. Move it, or give "
            "Gusset a build root of its own with `gusset init DIRECTORY`."
        )

    places = Places(root, any((root / name).is_file() for name in _BAZEL))
    declared, sections = _build_files(root), dict[str, Mapping[str, object]]()
    new_locks = []
    if any(re.search(r"\baccelerator_stack\s*\(", text) for text in declared.values()):
        proposal.notes.append("This repository has a stack already, so it needs no first targets.")
    else:
        found = project.inspect(root, chosen)
        _first_targets(proposal, found, {} if places.beside_bazel else declared, places)
        sections = starter.settings(found, root)
        new_locks = [*(stack.name for unit in found.units for stack in unit.stacks), "base"]
    if not has_pants:
        settings = pants_toml.new(beside_bazel=places.beside_bazel, sections=sections)
        proposal.files["pants.toml"] = settings.encode()
    elif lines := pants_toml.to_add(sections):
        proposal.notes.append("\n  ".join(["Add to pants.toml:", *lines]))
    if with_workflows:
        proposal.files.update(workflows.files(root))
    _add_lines(root, proposal, ".gitattributes", _ATTRIBUTES)
    locks = dict.fromkeys(["3rdparty/locks", f"{places.images}/locks"] if new_locks else ())
    _add_lines(
        root, proposal, ".gitignore", (*_IGNORED, *places.lines_to_commit(proposal.files, locks))
    )
    if new_locks:
        pants = "./pants" if not has_own_pants or (root / "pants").exists() else "pants"
        # With no names, the repository's own resolves would be locked again too.
        names = new_locks if document.get("python", {}).get("enable_resolves") else ()
        resolves = "".join(f" --resolve={name}" for name in names)
        proposal.notes.append(_NEXT.format(pants=pants, resolves=resolves))
    return _checked(root, proposal)


def _add_lines(root: Path, proposal: Proposal, name: str, wanted: tuple[str, ...]) -> None:
    """Add to the end of one of git's files the lines that it lacks."""
    old = (root / name).read_bytes() if (root / name).is_file() else b""
    known = {line.strip().strip("/") for line in decode_leniently(old).splitlines()}
    if not (missing := [line for line in wanted if line.strip("/") not in known or "!" in line]):
        return
    if (root / name).is_symlink() or b"\0" in old:  # git would not read it.
        proposal.notes.append("\n  ".join([f"Add these lines to {name}:", *missing]))
        return
    end = b"\r\n" if b"\r\n" in old else b"\n"
    start = old + (b"" if old.endswith(b"\n") else end) + end if old else b""
    proposal.files[name] = start + b"".join(line.encode() + end for line in ("# Gusset", *missing))


def _holds(path: Path, content: bytes) -> bool:
    if release.is_launcher(path):  # It runs with either kind of line end.
        return path.read_bytes().replace(b"\r\n", b"\n") == content
    return path.is_file() and path.read_bytes() == content


def _launchers(root: Path, proposal: Proposal) -> list[str]:
    """Propose the missing launchers, and return the names that other files have taken."""
    files = _release_files(root)
    differing = [n for n in files if os.path.lexists(root / n) and not _holds(root / n, files[n])]
    if differing and any(release.is_launcher(root / name) for name in release.LAUNCHERS):
        proposal.notes.append(
            "The launchers pin another Gusset. `gusset init --upgrade` moves them."
        )
        return []
    if not differing:
        proposal.files.update({name: files[name] for name in files if not (root / name).exists()})
    return differing


def _instructions(additions: list[str], suggestions: list[str], foreign: list[str]) -> str:
    parts = ["This repository already uses Pants, and none of its files was changed."]
    parts += [f"Move ./{name} away: Gusset starts through a file of that name." for name in foreign]
    for heading, lines in (("Add to pants.toml:", additions), ("Recommended:", suggestions)):
        if lines:
            parts.append("\n  ".join([heading, *lines]))
    return "\n".join([*parts, "Then run `gusset init` again, for a first stack, test and image."])


def _build_files(root: Path) -> dict[str, str]:
    """Read every BUILD file, without the lines that are commented out."""
    paths = (path for path in list_files(root) if Path(path).name.split(".")[0] == "BUILD")
    return {p: re.sub(r"(?m)^\s*#.*", "", decode_leniently((root / p).read_bytes())) for p in paths}


def _first_targets(
    proposal: Proposal, found: Found, declared: dict[str, str], places: Places
) -> None:
    root = places.root
    if starter.is_blank(found):
        name = found.units[0].stacks[0].name
        proposal.notes.append(
            f"Gusset found no requirements, so the stack 3rdparty:{name} has JAX."
        )
    else:
        proposal.notes += _what_was_read(found)
    for unit in found.units:
        for request in unit.unmet_pythons:
            proposal.notes.append(
                f"{request}, which gives no Python that `gusset init` knows, so the stack has "
                f"{unit.python}. For another from 3.9 on, change its `python`."
            )
    if found.has_code and not starter.uses_ruff(found, root):
        proposal.notes.append(_NO_RUFF)
    if places.images == "images" and _finds_packages_by_itself(root, found.members[0]):
        proposal.notes.append(_STRAY_DIRECTORY)

    for path, text in starter.files(found, places, beside_pants=bool(declared)).items():
        beside = (t for p, t in declared.items() if Path(p).parent == Path(path).parent)
        if both := {name for other in beside for name in _names(other)} & _names(text):
            raise GussetError(
                f"{Path(path).parent} has a target named {min(both)!r}, as would {path}. Rename "
                "it, and run this again."
            )
        proposal.files[path] = text.encode()


def _what_was_read(found: Found) -> Iterator[str]:
    marker = found.device_marker
    for unit in found.units:
        names = [member.declared.name for member in unit.members if member.declared.name]
        lines = [f"With Python {unit.python}, for {first_few(names, 5) or 'this directory'}:"]
        for stack in unit.stacks:
            shipped = ", ".join([*stack.extras, *unit.files])
            for_tests = ", ".join([*stack.test_groups, *stack.test_files])
            lines.append(
                f"the stack 3rdparty:{stack.name} ({stack.accelerator})"
                + (f", with {shipped}" if shipped else "")
                + ("" if stack.requirements else ", which has no requirements")
                + (f"; for tests, {for_tests}" if for_tests else "")
            )
        if unit.pins_file:
            verb = "follow" if unit.pins_file.endswith("uv.lock") else "start from"
            lines.append(f"locks that {verb} {unit.pins_file}")
        used = starter.stacks_for_tests(unit, marker)
        tests = f"tests on {', '.join(stack.name for stack in used)}"
        if marker and any(stack.accelerator != "cpu" for stack in used):
            tests += f", with a device for the cases marked `{marker}`"
        elif marker:
            tests += f". To run the cases marked `{marker}` on a device, add its stack to `stacks`"
        yield "\n  ".join([*lines, tests])
    if found.left:
        yield "\n  ".join(["Left out:", *found.left])


def _finds_packages_by_itself(root: Path, top: Member) -> bool:
    """Say whether setuptools takes each directory at the top for a package."""
    backend = str(top.table("build-system").get("build-backend", "setuptools"))
    is_told = top.table("tool.setuptools").keys() & {"packages", "py-modules", "package-dir"}
    has_other_layout = any((root / name).exists() for name in ("src", "setup.py", "setup.cfg"))
    return top.is_package and backend.startswith("setuptools") and not (is_told or has_other_layout)


def _names(build_file: str) -> set[str]:
    return set(re.findall(r"""\bname\s*=\s*["']([^"']+)""", build_file))


def _checked(root: Path, proposal: Proposal) -> Proposal:
    for name in proposal.files:
        for parent in (root / name).parents:
            if os.path.lexists(parent) and not parent.is_dir():
                raise GussetError(
                    f"{parent} is a file, and {name} needs it to be a directory. Move it."
                )
    return proposal
