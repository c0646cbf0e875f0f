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

from gusset.backend import freshness, versions, working_tree
from gusset.backend.session import SessionRequest
from gusset.backend.tests import unowned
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


def _specs(*, options: Options, session: SchedulerSession, **others: Any) -> Specs:
    root, global_options = get_buildroot(), options.for_global_scope()
    if global_options.pantsd:
        freshness.refresh(session.scheduler, working_tree.current(root, global_options))
    changed = ChangedOptions.from_options(options.for_scope("changed"))
    if options.specs or not changed.provided:
        return calculate_specs(options=options, session=session, **others)

    dependents = changed.dependents
    unset = options.for_scope("changed").is_default("dependents")
    if unset and _TESTING.intersection(options.goals):
        dependents = DependentsOption.TRANSITIVE
    environment = determine_bootstrap_environment(session)
    factory = versions.request(session, WorkunitsCallbackFactory, SessionRequest(), environment)
    # Reading a stack can take a process, and Pants starts the run's own session only later.
    with closing(factory.callback_factory()):
        request = SelectionRequest(dependents, not _ON_FILES_ALONE.issuperset(options.goals))
        selection = versions.request(session, Selection, request, environment)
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
    unowned.specs_of_this_run[:] = [_specs(**arguments)]
    return unowned.specs_of_this_run[0]


def apply() -> None:
    local_pants_runner.calculate_specs = _noted_specs  # type: ignore[attr-defined,assignment]
