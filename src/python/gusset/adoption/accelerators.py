"""Choosing a stack's accelerator, by what a project requires and by the names of its extras."""

import re
from collections.abc import Mapping, Sequence

from packaging.requirements import Requirement

from gusset.model.stacks.pins import name_of
from gusset.vendors.amd import VENDOR as AMD
from gusset.vendors.registry import DEVICE_VENDORS

# As minor versions of torch 2.
_FIRST_TORCH_FOR = {"cuda13": 11, "cuda12": 1}


def is_for_hardware(extra: str) -> bool:
    return bool(
        re.fullmatch(r"cpu|gpu|tpu|cuda|cu(da)?-?1[123][\d-]*|rocm(-?(6|7|10)[\w.-]*)?", extra)
    )


def accelerator_of_extra(extra: str, guessed: str) -> str:
    """Go by the name of an extra. If that names no release, by what its requirements suggest."""
    if major := re.match(r"cu(?:da)?-?(1[123])", extra):
        return f"cuda{major[1]}"
    if extra in ("cpu", "tpu"):
        return extra
    if extra.startswith("rocm") and not guessed.startswith("rocm"):
        return AMD.accelerator_for(extra) or "rocm7"  # That of `jax[rocm]`.
    if extra.startswith("rocm") or (extra == "gpu" and guessed.startswith("rocm")):
        return guessed
    return guessed if guessed.startswith("cuda") else "cuda12"  # That of `jax[cuda]`.


def choose_accelerator(
    requirements: Sequence[str], pins: Mapping[str, str], torch_index: str = ""
) -> str:
    names = set(map(name_of, requirements))
    # torch brings CUDA's wheels along, which says nothing of where JAX is to run.
    has_jax = "jax" in names or ("jax" in pins and "torch" not in names)
    pinned = [f"{n}=={pins[n]}" for n in pins if not has_jax or n.startswith(("jax", "libtpu"))]
    build = re.search(r"/(cpu|xpu|cu\d+|rocm[\d.]+)\b", torch_index)
    text = " ".join([*requirements, *([f"+{build[1]}"] if build else pinned)])
    # TPU requirements come first, since torch brings CUDA's wheels along even there.
    for vendor in sorted(DEVICE_VENDORS, key=lambda vendor: not vendor.has_slices):
        if accelerator := vendor.accelerator_for(text):
            return accelerator
    # A build for hardware that Gusset does not know still runs on the CPU.
    if "torch" not in names or has_jax or re.search(r"\+(cpu|xpu|cu\d|rocm)", text):
        return "cpu"
    limits = [Requirement(line) for line in (*requirements, *pinned) if name_of(line) == "torch"]
    for accelerator, first in _FIRST_TORCH_FOR.items():
        versions = (f"2.{minor}.{patch}" for minor in range(first, 99) for patch in range(4))
        if any(all(version in limit.specifier for limit in limits) for version in versions):
            return accelerator
    return "cpu"
