"""Making a stack's lock from its declaration and its previous lock."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from gusset.errors import GussetError
from gusset.platforms import AMD64, PLATFORMS, Platform
from gusset.stacks import diff, lockfile
from gusset.stacks.conda import solve_interpreter
from gusset.stacks.lockfile import Lock, NewerFormatError
from gusset.stacks.policy import Policy
from gusset.stacks.resolver import Resolver
from gusset.stacks.spec import Stack
from gusset.store import parallel
from gusset.store.fetch import Fetcher
from gusset.store.pins import Interpreter, Package

T = TypeVar("T")


@dataclass(frozen=True)
class Generated:
    files: Mapping[str, bytes]
    report: str
    names: frozenset[str]  # Everything that is pinned, for checking `--gusset-upgrade`.


def generate(fetcher: Fetcher, stack: Stack, old: Lock, policy: Policy) -> Generated:
    def lock(platform: Platform) -> Generated:
        old_python = previous(lambda: old.interpreter(platform), policy)
        python = _interpreter(fetcher, stack, platform, old_python, policy)
        files = {lockfile.interpreter_file(platform): lockfile.render_json(stack, python)}
        if platform.name not in stack.platforms:
            return Generated(files, "", frozenset())
        old_packages = previous(lambda: old.packages(platform), policy) or ()
        preferred = _preferences(old, old_packages, policy) if policy.keeps_pins else {}
        with fetcher.store.scratch() as scratch:
            resolver = Resolver(fetcher, stack, platform, python, scratch)
            packages = resolver.resolve(preferred, policy.upgrade)
        files[lockfile.packages_file(platform)] = lockfile.render_packages(stack, packages)
        before, after = _versions(old_python, old_packages), _versions(python, packages)
        report = diff.report(f"{stack.address} ({platform.name})", before, after)
        return Generated(files, report, frozenset(after))

    # An amd64 interpreter is always pinned: it compiles the bytecode of images for other platforms.
    names = dict.fromkeys([*stack.platforms, AMD64.name])
    return merge(parallel.each(lock, [PLATFORMS[name] for name in names]))


def merge(parts: list[Generated]) -> Generated:
    return Generated(
        {name: content for part in parts for name, content in part.files.items()},
        "\n".join(part.report for part in parts if part.report),
        frozenset(name for part in parts for name in part.names),
    )


def previous(read: Callable[[], T], policy: Policy) -> T | None:
    """Part of the old lock, or None if there is none. A damaged one has no pins to keep."""
    try:
        return read()
    except lockfile.MissingError:
        return None
    except NewerFormatError:
        raise
    except GussetError as error:
        if not policy.keeps_pins:
            return None
        raise GussetError(
            f"{str(error).splitlines()[0]}\nIts pins cannot be kept. Restore it from git, or run "
            "generate-lockfiles without --gusset-keep-pins and --gusset-upgrade."
        ) from None


def _interpreter(
    fetcher: Fetcher, stack: Stack, platform: Platform, old: Interpreter | None, policy: Policy
) -> Interpreter:
    if old and policy.keeps("python") and f"{old.version}.".startswith(f"{stack.python}."):
        return old
    return solve_interpreter(fetcher, stack, platform)


def _preferences(old: Lock, packages: Iterable[Package], policy: Policy) -> dict[str, str]:
    """The old versions. A platform that is new to the stack starts from those of another."""
    for platform in PLATFORMS.values():
        packages = packages or previous(lambda: old.packages(platform), policy) or ()  # noqa: B023
    return {package.name: package.version for package in packages}


def _versions(python: Interpreter | None, packages: Iterable[Package]) -> dict[str, str]:
    versions = {package.name: package.version for package in packages}
    for library in python.packages if python else ():
        name = "python" if library.name == "python" else f"python/{library.name}"
        versions[name] = library.version
    return versions
