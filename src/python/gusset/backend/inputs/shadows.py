"""First-party code that has the name of a stack's package. It takes that package's place."""

from collections.abc import Collection
from dataclasses import dataclass

from pants.backend.python.dependency_inference.default_module_mapping import DEFAULT_MODULE_MAPPING
from pants.build_graph.address import Address
from pants.engine.rules import rule

from gusset.backend.inputs.inference import FirstParty
from gusset.backend.notices import post
from gusset.backend.stacks.declarations import stack_at
from gusset.backend.stacks.locks import locked_stack
from gusset.backend.versions import Get
from gusset.errors import GussetError
from gusset.model.platforms import PLATFORMS
from gusset.model.stacks.contents import Contents
from gusset.model.stacks.pins import canonical_name

_OURS = "Your own code takes the place of these packages' modules:"
_THEIRS = (
    "You have code of these names too, but some targets got the package's, since nothing in them "
    "imports yours. To have yours there, add it to their `dependencies`:"
)
_HIDDEN = (
    "Warning: Python prefers a package with an __init__.py to a directory without one, so it does "
    "not find these modules of yours. Give their top directory an __init__.py:"
)
# Careless wheels install these, and nothing imports theirs.
STRAYS = {"benchmarks", "conftest", "doc", "docs", "examples", "scripts", "setup", "test", "tests"}


@dataclass(frozen=True)
class Shadow:
    """A first-party package or module, and the package of a stack that has one of its name."""

    module: str
    package: str
    files: frozenset[str]


@dataclass(frozen=True)
class Shadows:
    shadows: tuple[Shadow, ...] = ()
    hidden: tuple[Shadow, ...] = ()  # For lack of an __init__.py, the package's comes first.


@dataclass(frozen=True)
class NamesakesRequest:
    stack: Address
    with_test_runner: bool


@dataclass(frozen=True)
class Namesakes:
    addresses: tuple[Address, ...] = ()
    tops: tuple[Address, ...] = ()  # Of those, the outermost modules and `__init__.py` files.


async def shadows_of(contents: Contents) -> Shadows:
    return await Get(Shadows, Contents, contents)


async def namesakes_of(stack: Address, *, with_test_runner: bool) -> tuple[Address, ...]:
    found = await Get(Namesakes, NamesakesRequest(stack, with_test_runner))
    return found.addresses


async def namesakes_for_a_test(stack: Address) -> tuple[Address, ...]:
    """Find enough to take the packages' places. The test gets more if anything imports more."""
    return (await Get(Namesakes, NamesakesRequest(stack, with_test_runner=True))).tops


@rule
async def find_namesakes(request: NamesakesRequest, ours: FirstParty) -> Namesakes:
    """Find first-party modules with a package's name. They go wherever the stack goes.

    Another package may import any part of them. This goes by the names in the lock, since finding
    dependencies must not need the network.
    """
    try:
        stack = await stack_at(request.stack)
        slicer = (await locked_stack(stack, PLATFORMS[stack.platforms[0]])).slicer
    except GussetError:  # Whatever uses the stack will say so.
        return Namesakes()
    pins = slicer.packages.values() if request.with_test_runner else slicer.shipped()
    names = {pin.name for pin in pins if not pin.source}
    mapped = {module for name in names for module in DEFAULT_MODULE_MAPPING.get(name, ())}
    addresses, tops = list[Address](), list[Address]()
    for module, paths in sorted(ours.modules.outermost().items()):
        if module not in STRAYS and (module in mapped or canonical_name(module) in names):
            addresses += (ours.owners[path] for path in sorted(paths))
            # No target owns an __init__.py that is empty and alone.
            top = [path for path in paths if ours.modules.names[path] == module] or [min(paths)]
            tops += (ours.owners[path] for path in sorted(top))
    return Namesakes(tuple(addresses), tuple(tops))


@rule
def find_shadows(contents: Contents, ours: FirstParty) -> Shadows:
    files = ours.modules.outermost()
    return Shadows(
        tuple(
            Shadow(module, package, frozenset(files[module]))
            for module, package in contents.hidden_by(files)
        ),
        tuple(
            Shadow(module, package, frozenset(files[module]))
            for module, package in contents.hiding(files)
        ),
    )


async def announce(shadows: Shadows, stack: str, given: Collection[str]) -> list[Shadow]:
    """Tell the user what shadows what, and return the shadows among the given files."""
    for each in (each for each in shadows.shadows if each.module not in STRAYS):
        where = min(each.files, key=lambda path: (not path.endswith("__init__.py"), len(path)))
        where = where.removesuffix("__init__.py")
        line = f"- {each.module} ({where}) shadows {each.package} of {stack}"
        await post(_THEIRS if each.files.isdisjoint(given) else _OURS, line)
    for each in (each for each in shadows.hidden if not each.files.isdisjoint(given)):
        if each.module.partition(".")[0] not in STRAYS:
            await post(_HIDDEN, f"- {each.module} is hidden by {each.package} of {stack}")
    return [each for each in shadows.shadows if not each.files.isdisjoint(given)]
