"""Generates a monorepo of many small tests over ten stacks."""

from __future__ import annotations

import shutil

from harness import Checkout

STACKS = 10
TESTS_IN_A_DIRECTORY = 50
TESTS_FOR_A_MODULE = 10
# Each is in the lock of jax-cpu, which all ten stacks have the size of.
PACKAGES = ["attrs", "humanize", "msgpack", "simplejson", "idna"]

STACK = 'accelerator_stack(name="{}", accelerator="cpu", requirements=["jax", "flax", "optax"])\n'
TESTS = 'accelerator_tests(stacks=["stacks:{}"])\n'
MODULE = """\
import {package}

from monorepo import common


def value():
    return common.BASE + {number}, {package}.__name__
"""
TEST = """\
from monorepo.part{part} import module{module}


def test_value():
    assert module{module}.value() == ({module} + 1, {package!r})
"""


def generate(repo: Checkout, tests: int) -> None:
    """Replaces the checkout's own tests and images."""
    for directory in ("tests", "images", "clusters", "benchmarks"):
        shutil.rmtree(repo.root / directory)
    names = [f"stack{number}" for number in range(STACKS)]
    files = {
        "stacks/BUILD": "".join(map(STACK.format, names)),
        "src/python/monorepo/BUILD": "python_sources()\n",
        "src/python/monorepo/common.py": "BASE = 1\n",
    }
    for number in range(tests):
        part, module = number // TESTS_IN_A_DIRECTORY, number // TESTS_FOR_A_MODULE
        package = PACKAGES[module % len(PACKAGES)]
        sources, test = f"src/python/monorepo/part{part}", f"tests/part{part}/test_{number}.py"
        files |= {
            f"{sources}/BUILD": "python_sources()\n",
            f"{sources}/module{module}.py": MODULE.format(package=package, number=module),
            f"tests/part{part}/BUILD": TESTS.format(names[part % STACKS]),
            test: TEST.format(part=part, module=module, package=package),
        }
    for name, text in files.items():
        (repo.root / name).parent.mkdir(parents=True, exist_ok=True)
        (repo.root / name).write_text(text)
    for name in names:
        shutil.copytree(repo.root / "3rdparty/locks/jax-cpu", repo.root / "stacks/locks" / name)
    resolves = (f"--resolve={name}" for name in names)
    repo.run("./pants", "--gusset-keep-pins", "generate-lockfiles", *resolves)
