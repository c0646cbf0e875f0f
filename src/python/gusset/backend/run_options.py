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
from pants.util.frozendict import FrozenDict

from gusset.backend import engine
from gusset.backend.alterations import ADDOPTS, Alteration, Alterations
from gusset.backend.options import GussetOptions
from gusset.backend.targets import tests as fields
from gusset.errors import GussetError
from gusset.vendors.registry import DEVICE_VENDORS


@dataclass(frozen=True)
class TestOptions:
    test: TestSubsystem
    pytest: PyTest
    coverage: CoverageSubsystem
    gusset: GussetOptions
    variables: FrozenDict[str, str]
    dist: str
    alterations: Alterations

    @property
    def cache_scope(self) -> ProcessCacheScope:
        forced = self.test.force or self.test.debug
        return ProcessCacheScope.PER_SESSION if forced else ProcessCacheScope.SUCCESSFUL


@rule
def collect_test_options(
    test: TestSubsystem,
    pytest: PyTest,
    coverage: CoverageSubsystem,
    gusset: GussetOptions,
    extra: TestExtraEnv,
    dist: DistDir,
    alterations: Alterations,
) -> TestOptions:
    if gusset.shell and not test.debug:
        raise GussetError("--gusset-shell needs a terminal. Add --debug after `test`.")
    return TestOptions(test, pytest, coverage, gusset, extra.env, str(dist.relpath), alterations)


def report_file(tests: list[Target]) -> str:
    return f"{tests[0].address.path_safe_spec}{f'+{len(tests) - 1}' if tests[1:] else ''}.xml"


async def variables_of(test: Target, options: TestOptions) -> dict[str, str]:
    variables = {
        **options.variables,
        **await engine.variables(test[fields.ExtraEnvVarsField].sorted()),
    }
    # These get their values outside the key.
    visibility = filter(None, (vendor.visibility_variable for vendor in DEVICE_VENDORS))
    for name in (*(test[fields.SecretsField].value or ()), *visibility):
        variables.pop(name, None)
    return variables


async def alteration_of(test: Target, options: TestOptions) -> Alteration:
    names = (*options.variables, *test[fields.ExtraEnvVarsField].sorted())
    return options.alterations.of(
        test, await variables_of(test, options) if ADDOPTS in names else {}
    )
