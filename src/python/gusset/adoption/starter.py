"""The first stack, projects, test and image of a repository."""

import json
import posixpath
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from packaging.requirements import Requirement

from gusset.adoption.project import Found
from gusset.model.projects import Project
from gusset.model.stacks.pins import name_of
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


def default_requirements(accelerator: str) -> list[str]:
    return ["jax" if accelerator == "cpu" else f"jax[{accelerator}]"]


def default_name(root: Path) -> str:
    return re.sub(r"[^a-z0-9]+", "-", root.resolve().name.lower()).strip("-") or "project"


def files(found: Found, name: str, free: Callable[..., str]) -> dict[str, str]:
    """Write the starter files. `free` returns the first of some paths that is not taken.

    `name` is for a project at the top that gives itself none.
    """
    stack, written, projects = f"3rdparty:{found.accelerator}", {}, []

    def add(directory: str, text: str) -> None:
        path = free(*(posixpath.join(directory, file) for file in ("BUILD", "BUILD.gusset")))
        written[path] = text

    taken = {found.accelerator, "base"}  # Every lock needs a name of its own.
    for member in found.members if found.has_code else ():
        own = member.declared.name or name
        while own in taken:
            own += "-project"
        taken.add(own)
        projects.append(f"{member.directory or '//'}:{own}")
        python = found.python if found.python != Project.python else ""
        settings = {"python": python} if member.is_package else {"build": False}
        add(member.directory, _target("python_project", name=own, **settings))

    sources = (
        _target(
            "git_source", name=git.name, url=git.url, ref=git.ref, subdirectory=git.subdirectory
        )
        for git in found.git_sources
    )
    add("3rdparty", "\n".join([_stack(found), *sources]))
    path = free("tests/smoke/test_stack.py", "tests/smoke/test_gusset_stack.py")
    written[path] = _test(found)
    tests = _target("accelerator_tests", name="stack", sources=[Path(path).name], stacks=[stack])
    add("tests/smoke", tests)
    base = _target("debian_base", name="base")
    image = _target(
        "accelerator_image",
        name="app",
        stack=stack,
        base=":base",
        dependencies=projects,
        repository_files=True,
        system_packages=_system_packages(found),
    )
    add("images", f"{base}\n{'' if projects else _IMAGE_COMMENT}{image}")
    return written


def settings(found: Found) -> dict[str, Mapping[str, object]]:
    """Give the sections of pants.toml that follow from the project."""
    origins, top = found.origins, found.members[0]
    indexes = {"index_url": origins.main_index, "indexes": origins.used_indexes}
    sections: dict[str, Mapping[str, object]] = {
        "gusset": {name: value for name, value in indexes.items() if value},
        "source": found.source_options,
    }
    names = set(map(name_of, (*found.requirements, *found.test_requirements)))
    if "ruff" in names:
        sections["gusset-ruff"] = {"stack": found.accelerator}
    if _OTHER_FORMATTERS & {*names, *top.table("tool")} and "format" not in top.table("tool.ruff"):
        sections["lint"] = sections["fix"] = {"skip_formatters": True}
    return sections


def _system_packages(found: Found) -> list[str]:
    packages = list(ACCELERATORS[found.accelerator].image_packages)
    if packages and "torch" in map(name_of, found.requirements):
        packages.insert(0, "g++")  # For `torch.compile`.
    return packages


def _stack(found: Found) -> str:
    return _target(
        "accelerator_stack",
        name=found.accelerator,
        accelerator=found.accelerator,
        python=found.python,
        requirement_files=[f"../{file}" for file in found.linked],
        requirements=found.copied,
        test_requirements=found.test_requirements,
        overrides=found.overrides,
        excludes=sorted(set(found.origins.excludes)),
        package_indexes=found.origins.package_indexes,
        git_sources=[f":{source.name}" for source in found.git_sources],
        exclude_newer=found.exclude_newer,
        pins_from=found.pins_file and f"../{found.pins_file}",
    )


def _test(found: Found) -> str:
    always = [name_of(text) for text in found.requirements if not Requirement(text).marker]
    always = [name for name in always if name not in found.origins.excludes]
    for name, test in (("jax", _JAX_TEST), ("torch", _TORCH_TEST)):
        if name in always:
            return test
    return _OTHER_TEST.format(python=found.python, name=next(iter(always), "pytest"))
