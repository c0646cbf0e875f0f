"""All that `gusset init` would write and say. Nothing is written until all of it is known."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from gusset.adoption import pants_toml, project, release, starter
from gusset.errors import GussetError
from gusset.store.files import decode_text

_IGNORED = ("/.pants.d/", "/.pids/", "/.pants.workdir.file_lock*", "/dist/")
_BAZEL = ("MODULE.bazel", "WORKSPACE", "WORKSPACE.bazel")
_NEXT = """Next:
  ./pants generate-lockfiles
  ./pants tailor ::
  ./pants test ::
  ./pants package ::"""


@dataclass
class Plan:
    files: dict[str, bytes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def upgrade(root: Path) -> Plan:
    if not all(release.is_launcher(root / name) for name in release.LAUNCHERS):
        raise GussetError(
            f"{root} has no launchers that `gusset init` wrote, so there is nothing to upgrade. "
            "Run it without --upgrade."
        )
    files = {name: new for name, new in release.files().items() if not _holds(root / name, new)}
    return Plan(files, [] if files else ["This repository already has this Gusset."])


def adopt(root: Path, accelerator: str) -> Plan:
    has_pants = (root / "pants.toml").exists()
    document = project.read_toml(root / "pants.toml", "GLOBAL", "python", "python-infer", "changed")
    additions = pants_toml.additions(document) if has_pants else []
    plan = Plan()
    foreign = _launchers(root, plan)
    if additions or (foreign and has_pants):
        plan.notes.append(_instructions(additions, pants_toml.suggestions(document), foreign))
        return _checked(root, plan)
    if foreign:
        raise GussetError(
            f"{root / foreign[0]} is in the way of a file that Gusset needs. Move it, or give "
            "Gusset a build root of its own with `gusset init DIRECTORY`. Nothing was written."
        )

    beside_bazel = any((root / name).is_file() for name in _BAZEL)
    if not has_pants:
        plan.files["pants.toml"] = pants_toml.new(beside_bazel=beside_bazel).encode()
    declared = _build_files(root)
    if any(re.search(r"\baccelerator_stack\s*\(", text) for text in declared.values()):
        plan.notes.append("This repository has a stack already, so it needs no first targets.")
    else:
        _first_targets(root, plan, accelerator, declared, beside_bazel)
    if not os.path.lexists(root / ".gitignore"):
        plan.files[".gitignore"] = "".join(f"{line}\n" for line in _IGNORED).encode()
    else:
        lines = decode_text((root / ".gitignore").read_bytes()).splitlines()
        known = {line.strip().strip("/*") for line in lines}
        if missing := [line for line in _IGNORED if line.strip("/*") not in known]:
            plan.notes.append("\n  ".join(["Add these lines to .gitignore:", *missing]))
    plan.notes += [_NEXT] * bool(plan.files)
    return _checked(root, plan)


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def _launchers(root: Path, plan: Plan) -> list[str]:
    """Plan those that are missing, and return the names that other files have taken."""
    files = release.files()
    differing = [n for n in files if os.path.lexists(root / n) and not _holds(root / n, files[n])]
    if differing and any(release.is_launcher(root / name) for name in release.LAUNCHERS):
        plan.notes.append("The launchers pin another Gusset. `gusset init --upgrade` moves them.")
        return []
    if not differing:
        plan.files.update({name: files[name] for name in files if not (root / name).exists()})
    return differing


def _instructions(additions: list[str], suggestions: list[str], foreign: list[str]) -> str:
    parts = ["This repository already uses Pants, and none of its files was changed."]
    parts += [f"Move ./{name} away: Gusset starts through a file of that name." for name in foreign]
    for heading, lines in (("Add to pants.toml:", additions), ("Recommended:", suggestions)):
        parts += ["\n  ".join([heading, *lines])] * bool(lines)
    return "\n".join([*parts, "Then run `gusset init` again, for a first stack, test and image."])


def _build_files(root: Path) -> dict[str, str]:
    """Without the lines that are commented out."""
    found = {}
    for directory, below, names in os.walk(root):
        below[:] = [
            name for name in below if name[0] != "." and name not in ("dist", "node_modules")
        ]
        for path in (Path(directory, name) for name in names if name.split(".")[0] == "BUILD"):
            if path.is_file():
                text = decode_text(path.read_bytes())
                found[str(path.relative_to(root))] = re.sub(r"(?m)^\s*#.*", "", text)
    return found


def _first_targets(
    root: Path, plan: Plan, accelerator: str, declared: dict[str, str], beside_bazel: bool
) -> None:
    def free(*names: str) -> str:
        for name in names:
            if not os.path.lexists(root / name) and not (beside_bazel and name.endswith("/BUILD")):
                return name
        raise GussetError(f"{root / names[-1]} is in the way. Move it. Nothing was written.")

    found = project.inspect(root)
    accelerator = accelerator or found.accelerator
    if found.requirements:
        plan.notes.append(f"The stack 3rdparty:{accelerator} has the requirements in {found.file}.")
    else:
        found.requirements = starter.default_requirements(accelerator)
        unread = f" ({', '.join(found.unread)} has none that it reads)" * bool(found.unread)
        plan.notes.append(
            f"Gusset found no requirements{unread}, so the stack 3rdparty:{accelerator} has JAX."
        )
    for wish in found.unmet:
        plan.notes.append(
            f"{wish}, which gives no Python that `gusset init` knows, so the stack has "
            f"{found.python}. For another from 3.9 on, change its `python`."
        )
    if found.refused:
        heading = "They were copied into its BUILD file, without these and without constraints:"
        plan.notes.append("\n  ".join([heading, *found.refused]))

    # A second owner of a module would make its imports ambiguous.
    owned = any(
        re.search(r"\b(python|poetry|pipenv)_requirements?\s*\(", t) for t in declared.values()
    )
    files = starter.files(found, accelerator, free, list_imports=not owned)
    for path, text in files.items():
        beside = (t for p, t in declared.items() if Path(p).parent == Path(path).parent)
        taken = {name for each in beside for name in _names(each)} if not beside_bazel else set()
        for name in sorted(taken & _names(text)):
            raise GussetError(
                f"{Path(path).parent} has a target named {name!r}, as would {path}. Rename it, and "
                "run this again. Nothing was written."
            )
        plan.files[path] = text.encode()


def _names(build_file: str) -> set[str]:
    return set(re.findall(r"""\bname\s*=\s*["']([^"']+)""", build_file))


def _checked(root: Path, plan: Plan) -> Plan:
    for name in plan.files:
        for parent in (root / name).parents:
            if os.path.lexists(parent) and not parent.is_dir():
                raise GussetError(
                    f"{parent} is a file, and {name} needs it to be a directory. Move it. "
                    "Nothing was written."
                )
    return plan
