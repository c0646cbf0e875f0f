"""Pants 2.17.1. `v2_32.py` has the same names."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from pants.backend.python.dependency_inference.subsystem import UnownedDependencyUsage
from pants.backend.python.goals.tailor import classify_source_files
from pants.core.goals.test import TestResult
from pants.core.util_rules.environments import determine_bootstrap_environment
from pants.engine.fs import Digest
from pants.engine.internals.native_dep_inference import NativeParsedPythonDependencies
from pants.engine.internals.scheduler import SchedulerSession
from pants.engine.internals.selectors import Params
from pants.engine.process import FallibleProcessResult
from pants.engine.rules import Get, MultiGet
from pants.option.global_options import (
    DynamicRemoteOptions,
    ExecutionOptions,
    GlobalOptions,
    UnmatchedBuildFileGlobs,
)
from pants.option.options_bootstrapper import OptionsBootstrapper
from pants.vcs.changed import ChangedRequest, DependentsOption

__all__ = [
    "KEEPS_THE_ORDER_OF_TABLES",
    "DynamicRemoteOptions",
    "ExecutionOptions",
    "Get",
    "MultiGet",
    "UnmatchedBuildFileGlobs",
    "UnownedDependencyUsage",
    "attempts",
    "changed_request",
    "classify_source_files",
    "config_files",
    "determine_bootstrap_environment",
    "imports_in",
    "linked",
    "output_of",
    "request",
    "with_stderr",
]

KEEPS_THE_ORDER_OF_TABLES = True  # Whether an option's keys come as they were written.


def linked(rules: Iterable[object]) -> list[object]:
    """Make Gusset's rules ready for Pants."""
    return list(rules)


def request(session: SchedulerSession, product: type, *params: object) -> Any:
    return session.product_request(product, [Params(*params)])[0]


async def imports_in(file: Digest) -> dict[str, tuple[int, bool]]:
    return dict((await Get(NativeParsedPythonDependencies, Digest, file)).imports)


def changed_request(paths: tuple[str, ...], reach: DependentsOption) -> ChangedRequest:
    return ChangedRequest(paths, reach)


def config_files(bootstrapper: OptionsBootstrapper, options: GlobalOptions) -> Iterable[Any]:
    """Return the files of options. Each has a `path`, and `get_value(section, name)` as text."""
    return bootstrapper.config.values


def attempts(result: FallibleProcessResult) -> Any:
    """Give a process's result the form from which a `TestResult` is made."""
    return result


def output_of(result: TestResult) -> tuple[str, str]:
    return result.stdout, result.stderr


def with_stderr(result: TestResult, text: str) -> TestResult:
    return replace(result, stderr=text)
