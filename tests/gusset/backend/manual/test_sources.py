"""The BUILD targets in docs/reference/stacks.md, with toy repositories behind their URLs."""

import re
from pathlib import Path

import pytest

from tests.support.projects import MODULE, Upstream, project
from tests.support.wheels import wheel

# Takes the arguments of JAX's own script.
BUILD_JAXLIB = """\
import argparse, os, pathlib, sys
parser = argparse.ArgumentParser()
parser.add_argument("command", choices=["build"])
for flag in ("--wheels", "--local_xla_path", "--output_path"):
    parser.add_argument(flag, required=True)
arguments = parser.parse_args()
os.chdir(arguments.wheels)
sys.path.insert(0, ".")
import backend
pathlib.Path("module.py").write_text(pathlib.Path(arguments.local_xla_path, "xla.py").read_text())
backend.build_wheel(arguments.output_path)
"""


@pytest.fixture
def upstream(repo, tmp_path, monkeypatch):
    """Makes the repository that git will find at a path on GitHub."""
    mirror = {"KEY_0": f"url.{tmp_path}/.insteadOf", "VALUE_0": "https://github.com/", "COUNT": "1"}
    for name, value in mirror.items():
        monkeypatch.setitem(repo.environ, f"GIT_CONFIG_{name}", value)

    def make(path, files):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        return Upstream(tmp_path / path, files)

    return make


def check_example(repo, stack, module, assertion):
    blocks = re.findall(r"(?s)```python\n(.*?)```", Path("docs/reference/stacks.md").read_text())
    (example,) = (block for block in blocks if f'name="{stack}"' in block)
    user = f'python_requirement(requirements=["{module}"])\n'
    user += f'accelerator_tests(name="tests", stacks=[":{stack}"])\n'
    test = f"import {module}\ndef test_it():\n    {assertion}\n"
    repo.write({"toy/BUILD": example + user, "toy/test_it.py": test})
    repo.lock(stack)
    assert repo.pants("test", "toy:tests").outcome(f"toy/test_it.py:tests@stack={stack}") == "ran"
    lock = (repo.root / "toy/locks" / stack / "linux-amd64.txt").read_text()
    return set(re.findall(r"([\w-]+)==", lock))


def test_t5x_with_its_patches(repo, index, upstream):
    released = ("clu", "flax", "optax", "seqio")
    by_url = [
        f"{name} @ git+https://host.test/{name}" for name in (*released, "airio", "jestimator")
    ]
    files = project("t5x", requires=[*by_url, "tensorflow", "tfds-nightly"])
    t5x = upstream("google-research/t5x", files)
    upstream("google/airio", project("airio"))
    upstream("google-research/jestimator", project("jestimator"))
    t5x.propose("pull/1639/head", {"module.py": MODULE.replace("FIRST = 1", "FIRST = 2")})
    patch = t5x.propose(
        "heads/fix", {"setup.py": f"{files['setup.py']}REQUIRES += ['tensorboard']\n"}
    )
    (repo.root / "toy/patches").mkdir(parents=True)
    (repo.root / "toy/patches/t5x-needs-tensorboard.patch").write_text(patch)
    index.add(
        *map(wheel, (*released, "tensorboard", "tensorflow", "tensorflow-cpu", "tfds-nightly"))
    )
    index.add(wheel("tensorflow-datasets", "4.9.10"))

    locked = check_example(repo, "t5x-cpu", "t5x", "assert t5x.FIRST == 2")
    assert {*released, "airio", "tensorboard", "tensorflow-cpu", "tensorflow-datasets"} <= locked
    assert not {"tensorflow", "tfds-nightly"} & locked


def test_jaxlib_from_jax_and_xla(repo, index, upstream):
    jax = project("jax", "0.11.1.dev1", requires=["jaxlib>=0.11.0,<=0.11.1"])
    jax |= {"module.py": "from jaxlib import XLA", "build/build.py": BUILD_JAXLIB}
    jax |= {f"jaxlib/{name}": text for name, text in project("jaxlib", "0.11.1.dev0").items()}
    upstream("jax-ml/jax", jax)
    upstream("openxla/xla", {"xla.py": "XLA = 'from its own repository'"})
    index.add(wheel("ml-dtypes"), wheel("numpy", "2.0"), wheel("scipy", "1.14"))
    repo.program("bazel", "echo bazel 7.7.0")

    locked = check_example(repo, "jax-head", "jax", "assert jax.XLA == 'from its own repository'")
    assert {"jax", "jaxlib", "ml-dtypes", "numpy", "scipy"} <= locked
