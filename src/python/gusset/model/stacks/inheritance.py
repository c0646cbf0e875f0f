"""`extends`: what a stack takes from its parent, and which of the parent's pins bind it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from operator import attrgetter, itemgetter
from typing import TypeVar

from gusset.errors import GussetError
from gusset.model.platforms import MACOS
from gusset.model.stacks.pins import Package, canonical_name, name_of
from gusset.model.stacks.stack import Choice, GitSource, LocalSource, Stack

T = TypeVar("T")


def inherit(parent: Stack, child: Stack) -> Stack:
    """Fill in the fields of `child`, which has only what it declares itself, from its parent."""
    if child.python not in ("", parent.python):
        raise _refusal(child, parent, f"keeps its Python {parent.python}. Remove `python`")
    added = set(child.platforms) - set(parent.platforms)
    if added := added | ({MACOS.name} if child.macos and not parent.macos else set()):
        problem = f"cannot add {min(added)}. Add it to the parent's `platforms`"
        raise _refusal(child, parent, problem)
    by_name = attrgetter("name")
    return replace(
        child,
        accelerator=child.accelerator or parent.accelerator,
        python=parent.python,
        platforms=child.platforms or parent.platforms,
        macos=child.macos if child.platforms else parent.macos,
        glibc=child.glibc or parent.glibc,
        cuda_architectures=child.cuda_architectures or parent.cuda_architectures,
        exclude_newer=child.exclude_newer or parent.exclude_newer,
        requirements=_union(parent.requirements, child.requirements),
        test_runner=_union(parent.test_runner, child.test_runner),
        constraints=_union(parent.constraints, child.constraints),
        excludes=_union(parent.excludes, child.excludes),
        waive=_union(parent.waive, child.waive),
        omit_files=tuple(sorted({*parent.omit_files, *child.omit_files})),
        overrides=_child_wins(parent.overrides, child.overrides, name_of),
        substitutes=_child_wins(parent.substitutes, child.substitutes, itemgetter(0)),
        package_indexes=_child_wins(parent.package_indexes, child.package_indexes, itemgetter(0)),
        git_sources=_child_wins(parent.git_sources, child.git_sources, by_name),
        local_sources=_child_wins(parent.local_sources, child.local_sources, by_name),
        builds=_child_wins(parent.builds, child.builds, attrgetter("package")),
        parent=parent,
        choice=Choice(
            tuple(dict.fromkeys((*parent.choice.projects, *child.choice.projects))),
            _union(parent.choice.extras, child.choice.extras),
            _union(parent.choice.test_groups, child.choice.test_groups),
            _union(parent.choice.files, child.choice.files),
            _union(parent.choice.test_files, child.choice.test_files),
        ),
    )


def binding_pins(child: Stack, parent_pins: Iterable[Package]) -> dict[str, Package]:
    """Select the parent's pins that the child must keep: all but those that it redeclares."""
    parent = child.parent
    assert parent
    sources: set[GitSource | LocalSource] = {*child.git_sources, *child.local_sources}
    sources -= {*parent.git_sources, *parent.local_sources}
    own = {
        *map(name_of, set(child.overrides) - set(parent.overrides)),
        *(name for name, _ in set(child.package_indexes) - set(parent.package_indexes)),
        *(build.package for build in set(child.builds) - set(parent.builds)),
        *(canonical_name(source.name) for source in sources),
    }
    return {pin.name: pin for pin in parent_pins if pin.name not in own}


def check_pins(child: Stack, pins: Iterable[Package], parent_pins: Iterable[Package]) -> None:
    binding = binding_pins(child, parent_pins)
    for pin in pins:
        theirs = binding.get(pin.name, pin)
        if child.parent and not pin.source and theirs.version != pin.version:
            raise GussetError(
                f"{child.address}: its lock is stale: it has {pin}, and {child.parent.address}, "
                f"which it extends, now has {theirs.version}.\n"
                f"Run {child.lock_command}"
            )


def _union(one: Iterable[str], other: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({*one, *other}))


def _child_wins(
    parent: Iterable[T], child: tuple[T, ...], key: Callable[[T], str]
) -> tuple[T, ...]:
    taken = set(map(key, child))
    return tuple(sorted([*(item for item in parent if key(item) not in taken), *child], key=key))


def _refusal(child: Stack, parent: Stack, problem: str) -> GussetError:
    return GussetError(f"{child.address} extends {parent.address}, so it {problem}.")
