"""The first stack, projects, test and image of a repository."""

import json
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

from gusset.adoption import for_tests
from gusset.adoption.members import Member
from gusset.adoption.places import Places
from gusset.adoption.project import Found
from gusset.adoption.stacks import NewStack, Unit
from gusset.model.platforms import AMD64, PLATFORMS, host_platform
from gusset.model.projects import Project
from gusset.model.stacks.pins import name_of
from gusset.vendors.cpu import CPU
from gusset.vendors.registry import ACCELERATORS

_JAX_TEST = """\
import jax


def test_jax_differentiates() -> None:
    assert jax.jit(jax.grad(lambda x: x**2))(3.0) == 6.0
"""
_TORCH_TEST = """\
import torch


def test_torch_differentiates() -> None:
    x = torch.tensor(3.0, requires_grad=True)
    (x**2).backward()
    assert x.grad == 6.0
"""
_OTHER_TEST = """\
import sys
from importlib import metadata


def test_the_stack_is_installed() -> None:
    assert sys.version.startswith("{python}.")
    assert metadata.files("{name}")
"""
_OTHER_FORMATTERS = {"black", "pyink", "yapf"}
_IMAGE_COMMENT = '# List your code in `dependencies`, as in ["src/my_package"].\n'


def _target(alias: str, **fields: object) -> str:
    """Write a target. JSON's strings and lists are Python's too, so no value can become code."""
    given = {name: value for name, value in fields.items() if value or value is False}
    lines = [f"    {name}={_literal(value)},\n" for name, value in given.items()]
    one_line = f"{alias}({' '.join(map(str.strip, lines)).rstrip(',')})\n"
    return one_line if len(lines) < 3 else f"{alias}(\n{''.join(lines)})\n"


def _literal(value: object) -> str:
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, list) and len(json.dumps(value)) > 70:
        return "[\n" + "".join(f"        {json.dumps(item)},\n" for item in value) + "    ]"
    return json.dumps(value)


def _on_arm64(*platforms: str) -> list[str]:
    """Give the value of a `platforms` field, whose default serves on amd64."""
    return [] if host_platform() == AMD64 else list(platforms)


def is_blank(found: Found) -> bool:
    """Say whether there is nothing to follow, so that the stack gets an example's requirements."""
    stack = found.units[0].stacks[0]
    has_a_project = found.members[1:] or found.members[0].declared.name or found.left
    return not (has_a_project or stack.requirements or stack.test_requirements)


def files(found: Found, places: Places, *, beside_pants: bool) -> dict[str, str]:
    """Write the starter files. `beside_pants`, tests are left to the targets that there are."""
    targets: dict[str, list[str]] = {}
    stacks = [stack for unit in found.units for stack in unit.stacks]
    taken = {"base", "tests", *(stack.name for stack in stacks)}  # Each lock needs its own name.
    homes = {}
    for member in found.members:
        member.target = member.declared.name or _default_name(places.root / member.directory)
        while member.target in taken:
            member.target += "-project"
        taken.add(member.target)
        homes[member.directory] = home = places.home_of(member.directory)
        python = next(unit.python for unit in found.units if member in unit.members)
        targets.setdefault(home, []).append(_project(member, home, python))
    addresses = {m.directory: f"{homes[m.directory] or '//'}:{m.target}" for m in found.members}

    images = [_target("debian_base", name="base", platforms=_on_arm64(*PLATFORMS))]
    for unit in found.units:
        projects = [addresses[member.directory] for member in unit.members]
        for stack in unit.stacks:
            targets.setdefault("3rdparty", []).append(
                _stack(unit, stack, [] if is_blank(found) else projects)
            )
            name = "app" if stack is stacks[0] else f"app-{stack.name}"
            images.append(_image(name, stack, projects if found.has_code else []))
        own = {homes[member.directory] for member in unit.members}
        outermost = {d for d in own if not any(d.startswith(f"{o}/") for o in own)}
        for home in {""} if unit is found.units[0] else outermost - {""}:
            targets[home] += [] if beside_pants else [_tests(unit, found.device_marker)]
    targets[places.images] = images

    written = {}
    if beside_pants or not for_tests.has_tests(found.files):
        if path := places.smoke_test():
            written[path] = _smoke_test(found)
        if path and beside_pants:
            own_stack = [f"3rdparty:{stacks[0].name}"]
            tests = _target(
                "accelerator_tests", name="stack", sources=[Path(path).name], stacks=own_stack
            )
            targets[posixpath.dirname(path)] = [tests]
    return written | {places.build_file(d): "\n".join(texts) for d, texts in targets.items()}


def _default_name(directory: Path) -> str:
    return re.sub(r"[^a-z0-9]+", "-", directory.resolve().name.lower()).strip("-") or "project"


def _project(member: Member, home: str, python: str) -> str:
    directory = "" if home == member.directory else member.directory
    if not member.is_package:
        return _target("python_project", name=member.target, directory=directory, build=False)
    return _target(
        "python_project",
        name=member.target,
        directory=directory,
        python=python if python != Project.python else "",
    )


def _stack(unit: Unit, stack: NewStack, projects: list[str]) -> str:
    example = "jax" if stack.accelerator == "cpu" else f"jax[{stack.accelerator}]"
    is_followed = unit.pins_file.endswith("uv.lock")
    return _target(
        "accelerator_stack",
        name=stack.name,
        accelerator=stack.accelerator,
        python=unit.python,
        platforms=[] if stack.accelerator == "tpu" else _on_arm64(*PLATFORMS),
        projects=projects,
        requirements=stack.undeclared if projects else [example],
        extras=stack.extras,
        requirement_files=[f"../{path}" for path in unit.files],
        test_groups=stack.test_groups,
        test_requirement_files=[f"../{path}" for path in stack.test_files],
        pins_from=f"../{unit.pins_file}" if unit.pins_file and not is_followed else "",
    )


def stacks_for_tests(unit: Unit, marker: str) -> list[NewStack]:
    """Choose the first stack, and for marked cases those with their kind of device."""
    kind = "tpu" if "tpu" in marker else ("cuda", "rocm")
    with_devices = [each for each in unit.stacks if marker and each.accelerator.startswith(kind)]
    first = unit.stacks[0]
    return [first, *with_devices] if first.accelerator == "cpu" else with_devices or [first]


def _tests(unit: Unit, marker: str) -> str:
    stacks = [f"3rdparty:{stack.name}" for stack in stacks_for_tests(unit, marker)]
    fields = {"devices": 1, "device_marker": marker} if marker else {}
    return _target("accelerator_tests", name="tests", stacks=stacks, **fields)


def _image(name: str, stack: NewStack, projects: list[str]) -> str:
    return ("" if projects else _IMAGE_COMMENT) + _target(
        "accelerator_image",
        name=name,
        stack=f"3rdparty:{stack.name}",
        base=":base",
        platforms=[] if stack.accelerator == "tpu" else _on_arm64(host_platform().name),
        dependencies=projects,
        repository_files=True,
        system_packages=list(ACCELERATORS[stack.accelerator].image_packages),
        # Nodes spend most of a pull of gigabytes on inflating gzip.
        compression="" if ACCELERATORS[stack.accelerator] is CPU else "zstd",
    )


def uses_ruff(found: Found, root: Path) -> bool:
    hooks = root / ".pre-commit-config.yaml"
    return (
        any("ruff" in member.table("tool") for member in found.members)
        or any(re.search(r"(^|/)\.?ruff\.toml$", path) for path in found.files)
        or (hooks.is_file() and b"ruff" in hooks.read_bytes())
        or "ruff" in _required(found.units[0].stacks[0])
    )


def _required(stack: NewStack) -> set[str]:
    return set(map(name_of, (*stack.requirements, *stack.test_requirements)))


def settings(found: Found, root: Path) -> dict[str, Mapping[str, object]]:
    """Give the sections of pants.toml that follow from the project."""
    top, first = found.members[0], found.units[0].stacks[0]
    sections: dict[str, Mapping[str, object]] = {"source": found.source_options}
    if found.units[1:] or found.units[0].stacks[1:]:
        sections["gusset"] = {"default_stack": first.name}
    names = _required(first)
    if found.has_code and not uses_ruff(found, root):
        sections["gusset-ruff"] = {"skip": True}
        return sections
    if "ruff" in names:
        sections["gusset-ruff"] = {"stack": first.name}
    if _OTHER_FORMATTERS & {*names, *top.table("tool")} and "format" not in top.table("tool.ruff"):
        sections["lint"] = sections["fix"] = {"skip_formatters": True}
    return sections


def _smoke_test(found: Found) -> str:
    unit = found.units[0]
    always = sorted(name_of(text) for text in unit.stacks[0].requirements if ";" not in text)
    for name, test in (("jax", _JAX_TEST), ("torch", _TORCH_TEST)):
        if name in always or is_blank(found):
            return test
    return _OTHER_TEST.format(python=unit.python, name=next(iter(always), "pytest"))
