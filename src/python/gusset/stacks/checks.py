"""Locks that resolve and are wrong.

Each rule yields (what is wrong, what to change). `RULES` is the table, and its names are what a
stack's `waive` takes.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from packaging.version import Version

from gusset.errors import GussetError
from gusset.stacks.lockfile import REQUIRED
from gusset.stacks.spec import Stack
from gusset.store.pins import Package

FRAMEWORKS = ("jax", "jaxlib", "libtpu", "tensorflow", "tensorflow-cpu", "torch", "torch-xla")

Findings = Iterator[tuple[str, str]]


@dataclass(frozen=True)
class Subject:
    stack: Stack
    platform: str
    python: str  # Its patch release can differ between platforms.
    pins: Mapping[str, Package]
    # The versions of some pins that the same requirements give on amd64 with the newest glibc.
    unrestricted: Callable[[list[Package]], Mapping[str, str]]

    def release(self, name: str) -> tuple[int, ...]:
        return (*Version(self.pins[name].version).release, 0, 0)[:3]

    def matching(self, *patterns: str) -> list[Package]:
        pins = self.pins.values()
        return [pin for pin in pins if any(fnmatchcase(pin.name, each) for each in patterns)]

    @property
    def cuda(self) -> str:
        """The stack's major version of CUDA, or "" if it is not a CUDA stack."""
        return self.stack.accelerator.partition("cuda")[2]


def _jax_versions(lock: Subject) -> Findings:
    if "jaxlib" not in lock.pins:
        return
    jaxlib, built = lock.pins["jaxlib"], lock.release("jaxlib")
    if jax := lock.pins.get("jax"):
        ours = lock.release("jax")
        # A patch release of jax sometimes reuses the jaxlib before it, and main runs ahead of any.
        too_old = not jax.source and (built[:2] != ours[:2] or ours[2] - built[2] > 1)
        if built > ours or too_old:
            yield f"{jax} does not work with {jaxlib}", f'Require "jaxlib=={jax.version}"'
    for plugin in lock.matching("jax-cuda*-plugin", "jax-cuda*-pjrt"):
        if lock.release(plugin.name) != built:
            yield (
                f"{plugin} does not work with {jaxlib}",
                f'Require "{plugin.name}=={jaxlib.version}"',
            )


# The minor version of torch 2 that each package's own minor version goes with.
_TORCH_MINOR_OFFSETS = {"torch-xla": 0, "torchaudio": 0, "torchvision": -15}


def _torch_versions(lock: Subject) -> Findings:
    if "torch" not in lock.pins or lock.release("torch") < (2,):
        return
    for pin in lock.matching(*_TORCH_MINOR_OFFSETS):
        wanted = (2, lock.release(pin.name)[1] + _TORCH_MINOR_OFFSETS[pin.name])
        have = lock.release("torch")[:2]
        # From 2.11, torchaudio is built on torch's stable ABI and works with later releases.
        if have != wanted and not (pin.name == "torchaudio" and have > wanted >= (2, 11)):
            series = ".".join(map(str, wanted))
            yield (
                f"{pin} was built for torch {series}, but the lock has {lock.pins['torch']}",
                f'Add "torch=={series}.*" to `requirements`',
            )


def _cuda_major_of(pin: Package) -> str:
    if match := re.search(r"-cu(?:da)?(1\d)x?(-|$)", pin.name):
        return match[1]
    if match := re.search(r"\+cu(1\d)\d", pin.version):
        return match[1]
    # From CUDA 13, NVIDIA's wheels say so in their versions and not in their names.
    unsuffixed = ("nvidia-cuda-runtime", "nvidia-cuda-nvrtc", "nvidia-cublas", "cuda-toolkit")
    major = pin.version.partition(".")[0]
    return major if pin.name in unsuffixed and major != "0" else ""


def _cuda_major(lock: Subject) -> Findings:
    majors: dict[str, list[Package]] = {}
    for pin in lock.pins.values():
        if major := _cuda_major_of(pin):
            majors.setdefault(major, []).append(pin)

    def named(major: str) -> str:
        pins = majors[major]
        causes = {cause for pin in pins for cause in pin.via} - {pin.name for pin in pins}
        users = ", ".join(sorted(cause for cause in causes if cause in lock.pins))
        more = f" and {len(pins) - 3} more" if pins[3:] else ""
        listed = ", ".join(map(str, pins[:3])) + more
        return f"CUDA {major} ({listed}{f'; required by {users}' if users else ''})"

    fix = (
        "Choose builds for one CUDA: with an extra, an older version, `package_indexes`, or "
        '`substitutes` such as {"transformer-engine-cu12": "transformer-engine-cu13"}'
    )
    if lock.cuda and (others := sorted(set(majors) - {lock.cuda})):
        yield (
            f"this is a CUDA {lock.cuda} stack, but it has {' and '.join(map(named, others))}",
            fix,
        )
    elif len(majors) > 1:
        yield f"it has both {' and '.join(map(named, sorted(majors)))}", fix


def _runtime(lock: Subject) -> Findings:
    if lock.cuda:
        jax_runs = bool(lock.matching("jax-cuda*-plugin"))
        torch = lock.pins.get("torch")
        torch_runs = torch and (
            _cuda_major_of(torch)
            or torch.source
            or any("torch" in pin.via for pin in lock.matching("nvidia-*", "cuda-toolkit"))
        )
        torch_fix = "Take torch from a CUDA index with `package_indexes`"
    elif lock.stack.accelerator == "tpu":
        jax_runs = bool(lock.matching("libtpu*"))
        torch_runs = jax_runs and "torch-xla" in lock.pins
        torch_fix = 'Require "torch_xla[tpu]"'
    else:
        return
    # A second framework may stay on the CPU, as torch does when it only loads data for JAX.
    accelerator = lock.stack.accelerator
    if (jax := lock.pins.get("jax")) and not jax_runs and (REQUIRED in jax.via or not torch_runs):
        yield (
            f"{jax} has no {accelerator} runtime, and would use the CPU",
            f'Require "jax[{accelerator}]"',
        )
    elif "torch" in lock.pins and not torch_runs and not (jax and jax_runs):
        yield f"{lock.pins['torch']} has no {accelerator} runtime, and would use the CPU", torch_fix


def _platform_fallback(lock: Subject) -> Findings:
    frameworks = [pin for pin in lock.matching(*FRAMEWORKS) if not pin.source]
    newest = lock.unrestricted(frameworks) if frameworks else {}
    for pin in frameworks:
        best = Version(newest.get(pin.name, pin.version))
        if best.release > Version(pin.version).release:
            yield (
                f"it fell back to {pin}, because {best} or a package that it needs has no wheel "
                f"for {lock.platform} with glibc {lock.stack.glibc} and Python {lock.python}",
                "Raise `glibc` or `python`, drop the platform, or accept it by requiring "
                f'"{pin.name}=={pin.version}"',
            )


def _empty_release(lock: Subject) -> Findings:
    for pin in lock.pins.values():
        if REQUIRED in pin.via and not pin.source and not any(lock.release(pin.name)):
            yield (
                f"{pin} is a placeholder, taken because no real release suits this stack",
                f'Require "{pin.name}>0", and the resolver will say what stands in the way',
            )
    if (maxtext := lock.pins.get("maxtext")) and not any(
        "maxtext" in p.via for p in lock.pins.values()
    ):
        yield (
            f"{maxtext} has no dependencies without an extra",
            'Require "maxtext[tpu]" or "maxtext[cuda12]"',
        )


# Each row is one project under several names. The first that a lock has is the one to keep.
_TWINS = (
    ("libtpu", "libtpu-nightly"),
    ("opencv-contrib-python*", "opencv-python*"),
    ("seqio", "seqio-nightly"),
    ("tensorflow-cpu", "tensorflow", "tf-nightly", "tf-nightly-cpu"),
    ("tensorflow-datasets", "tfds-nightly"),
    ("tensorflow-text", "tensorflow-text-nightly"),
)


def _twins(lock: Subject) -> Findings:
    for names in _TWINS:
        pins = [pin for name in names for pin in lock.matching(name)]
        for other in pins[1:]:
            yield (
                f"{pins[0]} ({pins[0].reason}) and {other} ({other.reason}) own the same files",
                f'Add "{other.name}": "{pins[0].name}=={pins[0].version}" to `substitutes`',
            )


RULES: dict[str, Callable[[Subject], Findings]] = {
    "jax-versions": _jax_versions,
    "torch-versions": _torch_versions,
    "cuda-major": _cuda_major,
    "runtime": _runtime,
    "platform-fallback": _platform_fallback,
    "empty-release": _empty_release,
    "twins": _twins,
}


def check(lock: Subject) -> None:
    stack = lock.stack
    problems = [
        f"{stack.address} ({lock.platform}): {problem}.\n"
        f'{fix}, then run {stack.lock_command}\nTo keep the lock as it is, add waive=["{name}"].'
        for name, rule in RULES.items()
        if name not in stack.waive
        for problem, fix in rule(lock)
    ]
    if problems:
        raise GussetError("\n\n".join(problems))
