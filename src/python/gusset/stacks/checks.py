"""Rules that catch a lock which resolves but would not work. Vendors add rules of their own."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from packaging.version import Version

from gusset.errors import GussetError, Problem
from gusset.model.platforms import MACOS, OLDEST_MACOS
from gusset.model.stacks.lock_rules import LockRule, ResolvedLock
from gusset.model.stacks.pins import REQUIRED, Package
from gusset.model.stacks.slices import Slicer
from gusset.vendors.registry import DEVICE_VENDORS

FRAMEWORKS = ("jax", "jaxlib", "libtpu", "tensorflow", "tensorflow-cpu", "torch", "torch-xla")


def _jax_versions(lock: ResolvedLock) -> Iterator[Problem]:
    if "jaxlib" not in lock.pins:
        return
    jaxlib, built = lock.pins["jaxlib"], lock.release("jaxlib")
    if jax := lock.pins.get("jax"):
        ours = lock.release("jax")
        # A patch release of jax sometimes reuses the jaxlib before it, and main runs ahead of any.
        too_old = not jax.source and (built[:2] != ours[:2] or ours[2] - built[2] > 1)
        if built > ours or too_old:
            yield Problem(f"{jax} does not work with {jaxlib}", f'Require "jaxlib=={jax.version}"')
    for plugin in lock.matching("jax-cuda*-plugin", "jax-cuda*-pjrt"):
        if lock.release(plugin.name) != built:
            yield Problem(
                f"{plugin} does not work with {jaxlib}",
                f'Require "{plugin.name}=={jaxlib.version}"',
            )


# The minor version of torch 2 that each package's own minor version goes with.
_TORCH_MINOR_OFFSETS = {"torch-xla": 0, "torchaudio": 0, "torchvision": -15}
# From these versions of torch on, a package is built on its stable ABI and works with later ones.
_STABLE_ABI_SINCE = {"torchaudio": (2, 11), "torchvision": (2, 14)}


def _torch_versions(lock: ResolvedLock) -> Iterator[Problem]:
    if "torch" not in lock.pins or lock.release("torch") < (2,):
        return
    for pin in lock.matching(*_TORCH_MINOR_OFFSETS):
        wanted = (2, lock.release(pin.name)[1] + _TORCH_MINOR_OFFSETS[pin.name])
        have = lock.release("torch")[:2]
        stable = _STABLE_ABI_SINCE.get(pin.name)
        if have != wanted and not (stable and have > wanted >= stable):
            series = ".".join(map(str, wanted))
            yield Problem(
                f"{pin} was built for torch {series}, but the lock has {lock.pins['torch']}",
                f'Add "torch=={series}.*" to `requirements`',
            )


def _platform_fallback(lock: ResolvedLock) -> Iterator[Problem]:
    frameworks = [pin for pin in lock.matching(*FRAMEWORKS) if not (pin.source or pin.url)]
    newest = lock.newest_possible(frameworks) if frameworks else {}
    system = f"macOS {OLDEST_MACOS}" if lock.platform == MACOS.name else f"glibc {lock.stack.glibc}"
    for pin in frameworks:
        best = Version(newest.get(pin.name, pin.version))
        if best.release > Version(pin.version).release:
            yield Problem(
                f"it fell back to {pin}, because {best} or a package that it needs has no wheel "
                f"for {lock.platform} with {system} and Python {lock.python}",
                "Raise `glibc` or `python`, drop the platform, or accept it by requiring "
                f'"{pin.name}=={pin.version}"',
            )


def _empty_release(lock: ResolvedLock) -> Iterator[Problem]:
    for pin in lock.pins.values():
        if REQUIRED in pin.via and not pin.source and not any(lock.release(pin.name)):
            yield Problem(
                f"{pin} is a placeholder, taken because no real release suits this stack",
                f'Require "{pin.name}>0", and the resolver will say what stands in the way',
            )
    maxtext = lock.pins.get("maxtext")
    if maxtext and not any("maxtext" in pin.via for pin in lock.pins.values()):
        yield Problem(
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


def twins(locked: Mapping[str, Package]) -> Iterator[tuple[Package, Package]]:
    """Yield each package that has a twin, after the one to keep."""
    for names in _TWINS:
        pins = list(
            dict.fromkeys(
                pin for name in names for pin in locked.values() if fnmatchcase(pin.name, name)
            )
        )
        shipped = {pin.name for pin in Slicer(locked.values()).shipped()}
        # Keep what ships. Of OpenCV's builds, the headless ones need no libraries for windows.
        pins.sort(
            key=lambda pin: (
                pin.name not in shipped,
                "contrib" not in pin.name,
                not pin.name.endswith("-headless"),
            )
        )
        yield from ((pins[0], other) for other in pins[1:])


def _twins(lock: ResolvedLock) -> Iterator[Problem]:
    for kept, other in twins(lock.pins):
        yield Problem(
            f"{kept} ({kept.reason}) and {other} ({other.reason}) own the same files",
            f'Add "{other.name}": "{kept.name}=={kept.version}" to `substitutes`',
        )


RULES: dict[str, LockRule] = {
    "jax-versions": _jax_versions,
    "torch-versions": _torch_versions,
    "platform-fallback": _platform_fallback,
    "empty-release": _empty_release,
    "twins": _twins,
}


def check(lock: ResolvedLock) -> None:
    stack = lock.stack
    problems = [
        f"{stack.address} ({lock.platform}): {problem}.\n"
        f'{fix}, then run {stack.lock_command}\nTo skip this check, add waive=["{name}"].'
        for rules in (RULES, *(vendor.lock_rules() for vendor in DEVICE_VENDORS))
        for name, rule in rules.items()
        if name not in stack.waive
        for problem, fix in rule(lock)
    ]
    if problems:
        raise GussetError("\n\n".join(problems))
