"""Refusing a run that would pass over test files, because no target owns them."""

from dataclasses import dataclass

from pants.base.specs import Specs
from pants.engine.rules import _uncacheable_rule, rule

from gusset.backend import engine
from gusset.backend.inputs.inference import FirstParty
from gusset.backend.inputs.pytest_config import collection_for
from gusset.backend.versions import Get
from gusset.errors import GussetError
from gusset.inference.data import FileIndex
from gusset.inference.paths import parent
from gusset.quoting import first_few

# `pants/specs.py` sets this, because Pants gives them only to the rules of its own goals.
specs_of_this_run: list[Specs] = []


@dataclass(frozen=True)
class CommandLine:
    specs: Specs


@dataclass(frozen=True)
class UnownedTests:
    paths: frozenset[str]


@rule
async def find_unowned_tests(index: FileIndex, ours: FirstParty) -> UnownedTests:
    collected = set()
    for path in sorted(index.python.difference(ours.paths.values())):
        if (await collection_for(parent(path))).collects(path):
            collected.add(path)
    # A files() target may own one, as data.
    return UnownedTests(frozenset(collected and collected - await engine.owned_files()))


@_uncacheable_rule
def find_command_line() -> CommandLine:
    return CommandLine(*specs_of_this_run)


async def check_all_are_owned() -> None:
    unowned = (await Get(UnownedTests)).paths
    named = await engine.files_in((await Get(CommandLine)).specs) if unowned else ()
    if paths := sorted(unowned.intersection(named)):
        raise GussetError(
            f"pytest would run {first_few(paths, 5)}, but no target owns "
            f"{'them' if paths[1:] else 'it'}.\nRun ./pants tailor :: to add targets. If that is "
            "no test, leave it out in pytest's settings, as with `norecursedirs`."
        )
