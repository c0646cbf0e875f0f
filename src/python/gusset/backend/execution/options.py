"""The options of `./pants test` that apply to tests and workloads alike."""

from __future__ import annotations

from dataclasses import dataclass

from pants.backend.python.goals.coverage_py import CoverageSubsystem
from pants.backend.python.subsystems.pytest import PyTest
from pants.core.goals.test import TestExtraEnv, TestSubsystem
from pants.core.util_rules.distdir import DistDir
from pants.engine.process import ProcessCacheScope
from pants.engine.rules import rule
from pants.engine.target import Target
from pants.option.global_options import GlobalOptions
from pants.util.frozendict import FrozenDict
from pants.vcs.changed import Changed

from gusset.backend import engine
from gusset.backend.ci_options import CiOptions
from gusset.backend.command_line import NamedTests
from gusset.backend.execution.alterations import ADDOPTS, Alteration, Alterations
from gusset.backend.options import GussetOptions
from gusset.backend.targets import tests as fields
from gusset.errors import GussetError
from gusset.model.codec import Pairs
from gusset.model.execution.secrets import credentials_among
from gusset.vendors.registry import HIDING


@dataclass(frozen=True)
class TestOptions:
    test: TestSubsystem
    pytest: PyTest
    coverage: CoverageSubsystem
    gusset: GussetOptions
    variables: FrozenDict[str, str]
    dist: str
    alterations: Alterations
    # In a lane or with --changed-since, where a test that needs more than is written down fails.
    is_strict: bool
    is_a_lane: bool
    colors: bool
    named: NamedTests

    def cache_scope(self, test: Target) -> ProcessCacheScope:
        asked = test[fields.CacheField].value
        is_cached = not test[fields.NetworkField].value if asked is None else asked
        if is_cached and not (self.test.force or self.test.debug or self.gusset.keep_writes):
            return ProcessCacheScope.SUCCESSFUL
        return ProcessCacheScope.PER_SESSION


@dataclass(frozen=True)
class Variables:
    plain: Pairs
    secrets: tuple[str, ...]  # Their names.


@rule
def collect_test_options(
    test: TestSubsystem,
    pytest: PyTest,
    coverage: CoverageSubsystem,
    gusset: GussetOptions,
    extra: TestExtraEnv,
    dist: DistDir,
    alterations: Alterations,
    ci: CiOptions,
    changed: Changed,
    global_options: GlobalOptions,
    named: NamedTests,
) -> TestOptions:
    if gusset.shell and not test.debug:
        raise GussetError("--gusset-shell needs a terminal. Add --debug after `test`.")
    if gusset.keep_writes and test.debug:
        raise GussetError("--gusset-keep-writes does not work with --debug. Leave one out.")
    is_strict = bool(ci.lane or changed.since or changed.diffspec)
    return TestOptions(
        test,
        pytest,
        coverage,
        gusset,
        extra.env,
        str(dist.relpath),
        alterations,
        is_strict,
        bool(ci.lane),
        global_options.colors,
        named,
    )


async def _declared_variables(test: Target, options: TestOptions) -> dict[str, str]:
    return {**options.variables, **await engine.variables(test[fields.ExtraEnvVarsField].sorted())}


async def variables_of(test: Target, options: TestOptions, more: Pairs = ()) -> Variables:
    variables = {**await _declared_variables(test, options), **dict(more)}
    declared = test[fields.SecretsField].value or ()
    # These get their values outside the key.
    for name in (*declared, *HIDING):
        variables.pop(name, None)
    found = credentials_among(test.address.spec, variables, await engine.variables(variables))
    plain = (item for item in sorted(variables.items()) if item[0] not in found)
    return Variables(tuple(plain), tuple(sorted(found.union(declared))))


async def alteration_of(test: Target, options: TestOptions) -> Alteration:
    if options.named.cases_of(test):
        return Alteration("some of its cases", partial=True, only_selects=not options.gusset.source)
    names = (*options.variables, *test[fields.ExtraEnvVarsField].sorted())
    return options.alterations.of(
        test, await _declared_variables(test, options) if ADDOPTS in names else {}
    )
