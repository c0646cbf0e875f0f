from dataclasses import replace

import pytest

from gusset.errors import GussetError
from gusset.model.platforms import AMD64, ARM64
from gusset.model.stacks.lock_rules import COMMON_RULES, ResolvedLock
from gusset.model.stacks.pins import Interpreter, Package
from gusset.stacks import checks
from gusset.stacks.resolver import NewestPossible
from gusset.stacks.resolving import solving
from gusset.stacks.resolving.uv import ResolverInput, Uv
from tests.support.locking import lock, stack, versions
from tests.support.stores import PYTHON, context_for
from tests.support.wheels import wheel

JAX = "jax=0.8.1 jaxlib=0.8.1<jax"
PLUGIN = "jax-cuda13-plugin=0.8.1<jax"


def check(accelerator, pins, waive=()):
    """`name=version` is a requirement of the stack, and `name=version<other` is one of `other`."""
    packages = {}
    for word in pins.split():
        pin, _, cause = word.partition("<")
        name, version = pin.split("=")
        packages[name] = Package(name, version, f"{name}.whl", "", (cause or "-r requirements",))
    spec = stack(accelerator=accelerator, waive=waive)
    checks.check(ResolvedLock(spec, "linux/amd64", "3.12.0", packages, lambda _: {}))


@pytest.mark.parametrize(
    ("rule", "accelerator", "pins", "message"),
    [
        ("jax-versions", "cpu", "jax=0.4.26 jaxlib=0.6.2", "jaxlib==0.4.26"),
        ("jax-versions", "cpu", "jax=0.8.0 jaxlib=0.7.2", "jaxlib==0.8.0"),
        ("jax-versions", "cuda13", f"{JAX} jax-cuda13-plugin=0.8.0", "jax-cuda13-plugin==0.8.1"),
        ("torch-versions", "cpu", "torch=2.16.0 torch-xla=2.9.0", r"torch==2\.9\.\*"),
        ("torch-versions", "cpu", "torch=2.9.0 torchvision=0.22.1", r"torch==2\.7\.\*"),
        ("torch-versions", "cpu", "torch=2.9.0 torchaudio=2.8.0", r"torch==2\.8\.\*"),
        (
            "cuda-major",
            "cuda13",
            f"{JAX} {PLUGIN} te=2 transformer-engine-cu12=2<te",
            "required by te",
        ),
        ("cuda-major", "cuda12", "torch=2.16.0 nvidia-cublas=13.1<torch", "CUDA 12 stack.*CUDA 13"),
        ("cuda-major", "cuda12", "torch=2.9.0+cu130", "CUDA 12 stack.*CUDA 13"),
        ("cuda-major", "cpu", "nvidia-nccl-cu12=2 nvidia-nccl-cu13=2", "both CUDA 12.*CUDA 13"),
        ("runtime", "cuda13", JAX, r"jax\[cuda13\]"),
        ("runtime", "tpu", JAX, r"jax\[tpu\]"),
        ("runtime", "cuda12", "torch=2.9.0+cpu", "package_indexes"),
        ("runtime", "tpu", "torch=2.9.0 torch-xla=2.9.0", r"torch_xla\[tpu\]"),
        ("empty-release", "cpu", "paxml=0.0.dev1", "placeholder"),
        ("empty-release", "cpu", "maxtext=0.2.7", r"maxtext\[tpu\]"),
        (
            "twins",
            "cpu",
            "airio=1 tfds-nightly=4.9.2.dev1<airio tensorflow-datasets=4.9.10",
            'required by airio.*"tfds-nightly": "tensorflow-datasets==4.9.10"',
        ),
    ],
)
def test_a_wrong_lock_is_refused_unless_its_rule_is_waived(rule, accelerator, pins, message):
    with pytest.raises(GussetError, match=rf'(?s){message}.*waive=\["{rule}"\]'):
        check(accelerator, pins)
    check(accelerator, pins, waive=(rule,))


@pytest.mark.parametrize(
    ("accelerator", "pins"),
    [
        ("cpu", "jax=0.5.2 jaxlib=0.5.1"),
        ("cpu", "torch=2.16.0 torchvision=0.29.1 torchaudio=2.11.0 nvidia-cublas=13.1<torch"),
        ("cuda13", f"{JAX} {PLUGIN} torch=2.9.0+cpu"),
        ("cuda12", "torch=2.7.1+cu126 lib=1 jax=0.8.1<lib"),
        ("tpu", "torch=2.9.0 torch-xla=2.9.0 libtpu=0.0.21<torch-xla nvidia-nccl-cu12=2<torch"),
    ],
)
def test_a_sound_lock_passes(accelerator, pins):
    check(accelerator, pins)


def test_a_framework_that_falls_back_because_of_platform_tags(serve, store):
    index = serve(
        *(wheel("jax", v, requires=[f"libtpu=={v}; extra == 'tpu'"]) for v in ("0.5.2", "0.8.0")),
        wheel("libtpu", "0.5.2", tag="py3-none-manylinux_2_27_x86_64"),
        wheel("libtpu", "0.8.0", tag="py3-none-manylinux_2_31_x86_64"),
    )

    def locked(requirement, glibc):
        spec = stack(requirement, accelerator="tpu", glibc=glibc)
        return versions(spec, lock(context_for(store, index.url), spec))["jax"]

    cause = r"because 0\.8\.0.*glibc 2\.28 and Python 3\.12\.\d"
    with pytest.raises(GussetError, match=rf"fell back to jax 0\.5\.2, {cause}"):
        locked("jax[tpu]", "2.28")
    assert (locked("jax[tpu]", "2.31"), locked("jax[tpu]==0.5.2", "2.28")) == ("0.8.0", "0.5.2")


def test_one_platform_falls_back_while_a_dependency_holds_back_both(serve, store):
    index = serve(
        *(wheel("jax", v, requires=[f"plugin=={v}"]) for v in ("0.5.2", "0.7.0", "0.8.0")),
        wheel("plugin", "0.5.2"),
        wheel("plugin", "0.7.0", tag="py3-none-manylinux_2_27_x86_64"),
    )
    context, both = context_for(store, index.url), ("linux/amd64", "linux/arm64")

    with pytest.raises(GussetError, match=r"fell back to jax 0\.5\.2, because 0\.7\.0.*arm64"):
        lock(context, stack("jax", platforms=both))
    spec = stack("jax!=0.7.0", platforms=both)
    assert versions(spec, lock(context, spec))["jax"] == "0.5.2"


def test_platforms_with_different_pythons_share_one_unrestricted_resolution(
    serve, store, tmp_path, monkeypatch
):
    index = serve(wheel("jax", "0.7.0"), wheel("jax", "0.8.0"))
    amd64 = Uv(context_for(store, index.url), stack("jax"), AMD64, PYTHON, PYTHON, tmp_path)
    older = Interpreter(tuple(replace(pin, version="3.12.0") for pin in PYTHON.packages))
    arm64 = replace(amd64, platform=ARM64, interpreter=older)
    solved, solve = [], solving.solve
    monkeypatch.setattr(
        solving, "solve", lambda uv, asked: solved.append(asked) or solve(uv, asked)
    )
    possible, pins = NewestPossible(), [Package("jax", "0.7.0", "jax.whl", "")]

    def newest(uv, requirement):
        return possible.versions(uv, ResolverInput((requirement,)), pins)["jax"]

    assert (newest(amd64, "jax"), newest(arm64, "jax"), len(solved)) == ("0.8.0", "0.8.0", 1)
    assert (newest(arm64, "jax<0.8"), len(solved)) == ("0.7.0", 2)


def test_waive_knows_every_rule():
    assert set(COMMON_RULES) == {*checks.RULES, "project-requirements"}
