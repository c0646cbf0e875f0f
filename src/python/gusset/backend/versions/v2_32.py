"""Pants 2.32 and 2.33. `v2_17.py` has the same names, and says what each is for."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomllib
from pants.backend.python.goals import tailor
from pants.backend.python.target_types import (
    PythonTestsGeneratingSourcesField,
    PythonTestUtilsGeneratingSourcesField,
)
from pants.core.environments.rules import determine_bootstrap_environment
from pants.core.goals.test import TestResult
from pants.core.util_rules.unowned_dependency_behavior import UnownedDependencyUsage
from pants.engine.fs import Digest
from pants.engine.internals.native_engine import NativeDependenciesRequest
from pants.engine.internals.scheduler import SchedulerSession
from pants.engine.internals.selectors import Params
from pants.engine.intrinsics import parse_python_deps
from pants.engine.process import FallibleProcessResult
from pants.engine.rules import concurrently as MultiGet
from pants.engine.target import Target
from pants.option.bootstrap_options import (
    DynamicRemoteOptions,
    ExecutionOptions,
    UnmatchedBuildFileGlobs,
)
from pants.option.global_options import GlobalOptions
from pants.option.options_bootstrapper import OptionsBootstrapper
from pants.util.frozendict import FrozenDict
from pants.vcs.changed import ChangedRequest, DependentsOption

from gusset.backend.versions.calls import Get, linked
from gusset.files import decode_text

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

KEEPS_THE_ORDER_OF_TABLES = False


def request(session: SchedulerSession, product: type, *params: object) -> Any:
    return session.product_request(product, Params(*params))[0]


async def imports_in(file: Digest) -> dict[str, tuple[int, bool]]:
    parsed = await parse_python_deps(NativeDependenciesRequest(file))
    return dict(next(iter(parsed.path_to_deps.values())).imports)


def changed_request(paths: tuple[str, ...], reach: DependentsOption) -> ChangedRequest:
    return ChangedRequest(paths, FrozenDict(), reach)


def classify_source_files(names: Iterable[str]) -> dict[type[Target], set[str]]:
    fields = (PythonTestsGeneratingSourcesField, PythonTestUtilsGeneratingSourcesField)
    return tailor.classify_source_files(names, *(field.default for field in fields))


@dataclass(frozen=True)
class _ConfigFile:
    path: str
    sections: dict[str, Any]

    def get_value(self, section: str, name: str) -> str | None:
        value = self.sections.get(section, {}).get(name)
        return (
            None if value is None else str(value.get("add", "") if type(value) is dict else value)
        )


def config_files(bootstrapper: OptionsBootstrapper, options: GlobalOptions) -> Iterator[Any]:
    """Pants reads them in its engine, and shows only the outcome."""
    personal = options.pantsrc_files if options.pantsrc else ()
    for name in map(os.path.expanduser, (*options.pants_config_files, *personal)):
        if os.path.isfile(name):
            yield _ConfigFile(name, tomllib.loads(decode_text(Path(name).read_bytes(), name)))


def attempts(result: FallibleProcessResult) -> Any:
    return (result,)


def output_of(result: TestResult) -> tuple[str, str]:
    return result.stdout_bytes.decode(), result.stderr_bytes.decode()


def with_stderr(result: TestResult, text: str) -> TestResult:
    return replace(result, stderr_bytes=text.encode())
