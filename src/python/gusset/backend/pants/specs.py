"""Pants works out what a run selects before it calls any hook of a backend.

That is the first time that the run reads files, so they must be refreshed before it. It is also
where `--changed-since` is decided.
"""

import logging
from contextlib import closing
from dataclasses import replace
from typing import Any

from pants.base.build_environment import get_buildroot
from pants.base.specs import AddressLiteralSpec, FileLiteralSpec, RawSpecs, Specs
from pants.bin import local_pants_runner
from pants.build_graph.address import Address, AddressInput
from pants.engine.internals.scheduler import SchedulerSession
from pants.engine.streaming_workunit_handler import WorkunitsCallbackFactory
from pants.init.specs_calculator import calculate_specs
from pants.option.options import Options
from pants.util.frozendict import FrozenDict
from pants.vcs.changed import ChangedOptions, DependentsOption

from gusset.backend import command_line, freshness, versions, working_tree
from gusset.backend.pants.node_ids import named_tests
from gusset.backend.session import SessionRequest
from gusset.backend.tests.addresses import (
    DirectoriesToTest,
    FullAddresses,
    ShortAddresses,
    TestsBelow,
)
from gusset.backend.tests.selection import Selection, SelectionRequest
from gusset.backend.versions import determine_bootstrap_environment

logger = logging.getLogger(__name__)

_ORIGIN = "`--changed-since`"
_TESTING = {"test", "gusset-tests"}
_ON_FILES_ALONE = {"fix", "fmt", "lint", "tailor"}


def _literal(address: Address) -> AddressLiteralSpec:
    parts = AddressInput.parse(address.spec, description_of_origin=_ORIGIN)
    return AddressLiteralSpec(
        parts.path_component,
        parts.target_component,
        parts.generated_component,
        FrozenDict(parts.parameters),
    )


def ask(session: SchedulerSession, product: type, request: object) -> Any:
    """Have the rules answer a request before the run has started."""
    environment = determine_bootstrap_environment(session)
    factory = versions.request(session, WorkunitsCallbackFactory, SessionRequest(), environment)
    # Reading a stack can take a process, and Pants starts the run's own session only later.
    with closing(factory.callback_factory()):
        return versions.request(session, product, request, environment)


def _with_full_addresses(specs: Specs, session: SchedulerSession) -> Specs:
    """Take FILE@stack=NAME for a test's address, wherever its target is declared."""
    literals = specs.includes.address_literals
    short = [each for each in literals if each.parameters and not each.target_component]
    if not short:
        return specs
    request = ShortAddresses(tuple((s.path_component, tuple(s.parameters.items())) for s in short))
    found = dict(zip(short, ask(session, FullAddresses, request).addresses))
    full = (spec for each in literals for spec in [*map(_literal, found.get(each, ()))] or [each])
    return replace(specs, includes=replace(specs.includes, address_literals=tuple(full)))


def _with_all_below(
    named: command_line.NamedTests, specs: Specs, session: SchedulerSession
) -> Specs:
    """Take a directory as pytest does. Pants leaves out subdirectories, and a hook's cases."""
    if not named.directories:
        return specs
    plain = tuple(each.directory for each in specs.includes.dir_literals)
    more = ask(session, TestsBelow, DirectoriesToTest(named.directories, plain)).addresses
    literals = (*specs.includes.address_literals, *map(_literal, more))
    return replace(specs, includes=replace(specs.includes, address_literals=literals))


def _specs(*, options: Options, session: SchedulerSession, **others: Any) -> Specs:
    root, global_options = get_buildroot(), options.for_global_scope()
    if global_options.pantsd:
        freshness.refresh(session.scheduler, working_tree.current(root, global_options))
    named = command_line.NamedTests()
    if list(options.goals) == ["test"] or any("::" in text.rstrip(":") for text in options.specs):
        named = named_tests(options.specs, others["working_dir"])
    command_line.named_in_this_run[:] = [named]
    changed = ChangedOptions.from_options(options.for_scope("changed"))
    if options.specs or not changed.provided:
        specs = calculate_specs(options=options, session=session, **others)
        return _with_all_below(named, _with_full_addresses(specs, session), session)

    dependents = changed.dependents
    unset = options.for_scope("changed").is_default("dependents")
    if unset and _TESTING.intersection(options.goals):
        dependents = DependentsOption.TRANSITIVE
    request = SelectionRequest(dependents, not _ON_FILES_ALONE.issuperset(options.goals))
    selection: Selection = ask(session, Selection, request)
    if selection.reason_for_all:
        which = "every test of Gusset's" if selection.adds_to_pants else "every test"
        logger.info(f"{selection.reason_for_all} changed, so {which} is selected.")
    addresses = tuple(map(_literal, selection.addresses))
    if selection.adds_to_pants:
        own = calculate_specs(options=options, session=session, **others)
        addresses += own.includes.address_literals
        return replace(own, includes=replace(own.includes, address_literals=addresses))
    includes = RawSpecs(
        address_literals=addresses,
        file_literals=tuple(map(FileLiteralSpec, selection.files)),
        unmatched_glob_behavior=global_options.unmatched_cli_globs,
        filter_by_global_options=True,
        from_change_detection=True,
        description_of_origin=_ORIGIN,
    )
    return Specs(includes, RawSpecs(description_of_origin=_ORIGIN))


def _noted_specs(**arguments: Any) -> Specs:
    command_line.specs_of_this_run[:] = [_specs(**arguments)]
    return command_line.specs_of_this_run[0]


def apply() -> None:
    local_pants_runner.calculate_specs = _noted_specs  # type: ignore[attr-defined,assignment]
