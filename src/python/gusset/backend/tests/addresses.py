"""The tests that a command line means, where Pants alone would not find them."""

from __future__ import annotations

from dataclasses import dataclass

from pants.build_graph.address import Address
from pants.engine.environment import EnvironmentName
from pants.engine.rules import QueryRule, rule
from pants.engine.target import AllTargets

from gusset.backend.command_line import NamedTests
from gusset.backend.targets.tests import TestSourceField
from gusset.model.codec import Pairs


@dataclass(frozen=True)
class ShortAddresses:
    files: tuple[tuple[str, Pairs], ...]  # Each with some parameters.


@dataclass(frozen=True)
class FullAddresses:
    addresses: tuple[tuple[Address, ...], ...]


@rule
def find_full_addresses(request: ShortAddresses, targets: AllTargets) -> FullAddresses:
    tests: dict[str, list[Address]] = {}
    for test in (each for each in targets if each.has_field(TestSourceField)):
        tests.setdefault(test[TestSourceField].file_path, []).append(test.address)
    found = []
    for path, parameters in request.files:
        fitting = [a for a in tests.get(path, ()) if set(parameters) <= set(a.parameters.items())]
        # Where the address is a full one, it means that target alone.
        found.append(tuple([each for each in fitting if ":" not in each.spec] or fitting))
    return FullAddresses(tuple(found))


@dataclass(frozen=True)
class DirectoriesToTest:
    paths: tuple[str, ...]
    plain: tuple[str, ...]  # Those of them that have no `::`.


@dataclass(frozen=True)
class TestsBelow:
    addresses: tuple[Address, ...]


@rule
def find_tests_below(request: DirectoriesToTest, targets: AllTargets) -> TestsBelow:
    named, plain = (NamedTests(directories=each) for each in (request.paths, request.plain))
    tests = (each for each in targets if each.has_field(TestSourceField))
    return TestsBelow(tuple(t.address for t in tests if plain.has_all_of(t) or named.cases_of(t)))


EXTRA_RULES = [
    QueryRule(FullAddresses, [ShortAddresses, EnvironmentName]),
    QueryRule(TestsBelow, [DirectoriesToTest, EnvironmentName]),
]
