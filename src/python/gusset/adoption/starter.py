"""The first stack, test and image of a repository."""

from __future__ import annotations

import json
from collections.abc import Callable

from packaging.requirements import Requirement

from gusset.adoption.project import Project
from gusset.stacks.requirements import name_of

_JAX_TEST = """\
import jax


def test_jax_differentiates():
    assert jax.jit(jax.grad(lambda x: x**2))(3.0) == 6.0
"""
_TORCH_TEST = """\
import torch


def test_torch_differentiates():
    x = torch.tensor(3.0, requires_grad=True)
    (x**2).backward()
    assert x.grad == 6.0
"""
_OTHER_TEST = """\
import sys
from importlib import metadata


def test_the_stack_is_installed():
    assert sys.version.startswith("{python}.")
    assert metadata.files("{name}")
"""
_IMAGE_COMMENT = '# List your code in `dependencies`, as in ["src/my_package"].\n'


def call(alias: str, **fields: object) -> str:
    """A target. JSON's strings and lists are Python's too, so no value can become code."""
    lines = [f"    {name}={_literal(value)},\n" for name, value in fields.items() if value]
    one_line = f"{alias}({' '.join(map(str.strip, lines)).rstrip(',')})\n"
    return one_line if len(lines) < 3 else f"{alias}(\n{''.join(lines)})\n"


def _literal(value: object) -> str:
    if isinstance(value, list) and len(json.dumps(value)) > 70:
        return "[\n" + "".join(f"        {json.dumps(each)},\n" for each in value) + "    ]"
    return json.dumps(value)


def default_requirements(accelerator: str) -> list[str]:
    return ["jax" if accelerator == "cpu" else f"jax[{accelerator}]"]


def files(
    project: Project, accelerator: str, free: Callable[..., str], *, list_imports: bool
) -> dict[str, str]:
    """`free` takes paths, and returns the first that the repository does not have."""
    stack = f"3rdparty:{accelerator}"
    linked = project.file and not project.refused
    written = {}
    targets = [
        call(
            "accelerator_stack",
            name=accelerator,
            accelerator=accelerator,
            python=project.python,
            requirement_files=[f"../{project.file}"] if linked else [],
            requirements=[] if linked else sorted(set(project.requirements)),
            pins_from=project.pins_file and f"../{project.pins_file}",
        )
    ]
    if list_imports:
        path = free("3rdparty/requirements.txt", "3rdparty/imports.txt")
        header = "# The names that import inference knows. Versions belong to the stacks.\n"
        written[path] = header + "".join(f"{n}\n" for n in sorted({*project.names, "pytest"}))
        source = path.partition("/")[2]
        targets.insert(0, call("python_requirements", name="imports", source=source))
    written[free("3rdparty/BUILD", "3rdparty/BUILD.gusset")] = "\n".join(targets)

    test, hidden = _test(project, list_imports)
    path = free("tests/smoke/test_stack.py", "tests/smoke/test_gusset_stack.py")
    written[path] = test
    written[free("tests/smoke/BUILD", "tests/smoke/BUILD.gusset")] = call(
        "accelerator_tests",
        name="stack",
        sources=[path.rpartition("/")[2]],
        stacks=[stack],
        dependencies=hidden,
    )
    written[free("images/BUILD", "images/BUILD.gusset")] = (
        f"{call('debian_base', name='base')}\n{_IMAGE_COMMENT}"
        + call("accelerator_image", name="app", stack=stack, base=":base")
    )
    return written


def _test(project: Project, list_imports: bool) -> tuple[str, list[str]]:
    """The test, and the dependencies that its imports do not show."""
    always = [name_of(each) for each in project.requirements if not Requirement(each).marker]
    for name, test in (("jax", _JAX_TEST), ("torch", _TORCH_TEST)):
        if name in always:
            return test, []
    if always and list_imports:
        test = _OTHER_TEST.format(python=project.python, name=always[0])
        return test, [f"3rdparty:imports#{always[0]}"]
    return _OTHER_TEST.format(python=project.python, name="pytest"), []
