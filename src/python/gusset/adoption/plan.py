"""All that `gusset init` would write and say. Nothing is written until all of it is known."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gusset.adoption import pants_toml, project, release, starter
from gusset.adoption.members import Member, list_files, read_toml
from gusset.adoption.project import Choices, Found
from gusset.errors import GussetError
from gusset.files import decode_leniently
from gusset.model import pants_versions
from gusset.stacks.reading.toml_files import entry

_IGNORED = ("/.pants.d/", "/.pids/", "/.pants.workdir.file_lock*", "/dist/")
# core.autocrlf would change the bytes of these, whose hashes are pinned.
_ATTRIBUTES = (f"/{release.ARCHIVE} -text", "*.patch -text", "*.diff -text")
_BAZEL = ("MODULE.bazel", "WORKSPACE", "WORKSPACE.bazel")
_STRAY_DIRECTORY = (
    "Outside Gusset, setuptools will take images/ for a package, and refuse to choose. To keep "
    "`pip install .` working, name yours in [tool.setuptools.packages.find].include."
)
_NEXT = """Next:
  {pants} generate-lockfiles{resolves}
  {pants} tailor ::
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


def adopt(root: Path, chosen: Choices) -> Proposal:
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

    beside_bazel = any((root / name).is_file() for name in _BAZEL)
    declared, sections = _build_files(root), dict[str, Mapping[str, object]]()
    if any(re.search(r"\baccelerator_stack\s*\(", text) for text in declared.values()):
        proposal.notes.append("This repository has a stack already, so it needs no first targets.")
        new_locks = ["NAME"]
    else:
        found = project.inspect(root, chosen)
        _first_targets(root, proposal, found, declared, beside_bazel)
        sections, new_locks = starter.settings(found), [found.accelerator, "base"]
    if not has_pants:
        settings = pants_toml.new(beside_bazel=beside_bazel, sections=sections)
        proposal.files["pants.toml"] = settings.encode()
    elif lines := pants_toml.to_add(sections):
        proposal.notes.append("\n  ".join(["Add to pants.toml:", *lines]))
    _git_settings(root, proposal, ".gitignore", _IGNORED)
    _git_settings(root, proposal, ".gitattributes", _ATTRIBUTES)
    if proposal.files:
        pants = "./pants" if not has_own_pants or (root / "pants").exists() else "pants"
        # With no names, the repository's own resolves would be locked again too.
        names = new_locks if document.get("python", {}).get("enable_resolves") else ()
        resolves = "".join(f" --resolve={name}" for name in names)
        proposal.notes.append(_NEXT.format(pants=pants, resolves=resolves))
    return _checked(root, proposal)


def _git_settings(root: Path, proposal: Proposal, name: str, wanted: tuple[str, ...]) -> None:
    """Propose the file or, if it exists, say which lines it lacks."""
    if not os.path.lexists(root / name):
        proposal.files[name] = "".join(f"{line}\n" for line in wanted).encode()
        return
    lines = decode_leniently((root / name).read_bytes()).splitlines()
    known = {line.strip().strip("/*") for line in lines}
    if missing := [line for line in wanted if line.strip("/*") not in known]:
        proposal.notes.append("\n  ".join([f"Add these lines to {name}:", *missing]))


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
    root: Path, proposal: Proposal, found: Found, declared: dict[str, str], beside_bazel: bool
) -> None:
    def first_free(*names: str) -> str:
        for name in names:
            if not os.path.lexists(root / name) and not (beside_bazel and name.endswith("BUILD")):
                return name
        raise GussetError(f"{root / names[-1]} is in the way. Move it.")

    is_blank = not (found.for_tests or found.left or found.members[0].declared.name)
    if is_blank and not found.shipped:
        found.copied = found.shipped["Gusset's example"] = starter.default_requirements(
            found.accelerator
        )
        proposal.notes.append(
            f"Gusset found no requirements, so the stack 3rdparty:{found.accelerator} has JAX."
        )
    else:
        proposal.notes += _what_was_read(found)
    for request in found.unmet_pythons:
        proposal.notes.append(
            f"{request}, which gives no Python that `gusset init` knows, so the stack has "
            f"{found.python}. For another from 3.9 on, change its `python`."
        )
    if _finds_packages_by_itself(root, found.members[0]):
        proposal.notes.append(_STRAY_DIRECTORY)

    files = starter.files(found, starter.default_name(root), first_free)
    for path, text in files.items():
        beside = (t for p, t in declared.items() if Path(p).parent == Path(path).parent)
        taken = {name for other in beside for name in _names(other)}
        if not beside_bazel and (both := taken & _names(text)):
            raise GussetError(
                f"{Path(path).parent} has a target named {min(both)!r}, as would {path}. Rename "
                "it, and run this again."
            )
        proposal.files[path] = text.encode()


def _what_was_read(found: Found) -> Iterator[str]:
    lines = [f"The stack 3rdparty:{found.accelerator} has Python {found.python}, and:"]
    for kind, lists in (("requirements", found.shipped), ("test requirements", found.for_tests)):
        lines.append(
            f"the {kind} in {', '.join(lists)}" if lists else f"no {kind}: none were found"
        )
    if found.pins_file:
        lines.append(f"the pins in {found.pins_file}, from which its first lock starts")
    lines += (f"{source.name} from its git repository" for source in found.git_sources)
    lines += (f"{name} from the index {i}" for name, i in found.origins.package_indexes.items())
    if set(found.copied).difference(found.origins.by_url.values()):
        lines.append("Its `requirements` are a copy, without any `-c` constraints.")
    yield "\n  ".join(lines)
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
