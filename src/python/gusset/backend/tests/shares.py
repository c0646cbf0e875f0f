"""Which part of the suite one pytest process takes."""

from __future__ import annotations

import glob
import re
from dataclasses import replace

from pants.engine.fs import PathGlobs
from pants.engine.target import Target

from gusset.backend import engine
from gusset.backend.execution.options import TestOptions
from gusset.backend.inputs.pytest_config import pytest_config_for
from gusset.backend.targets import tests as fields
from gusset.inference.paths import is_within, parent
from gusset.model.tests.results import unsharded
from gusset.model.tests.run import Share

_WORKERS = re.compile(r"-n|--numprocesses")


def files_of(tests: list[Target]) -> tuple[str, ...]:
    own = (test for test in tests if test.has_field(fields.TestSourceField))
    return tuple(test[fields.TestSourceField].file_path for test in own)


def runs_a_hook(test: Target) -> bool:
    """Say whether a test stands for all that a `pytest_collect_file` takes in some directories."""
    return bool(test.get(fields.InputsField).value)


def _ignores_shards(test: Target, options: TestOptions) -> bool:
    return options.test.debug or bool(options.named.cases_of(test))


def without_needless_shards(tests: list[Target], options: TestOptions) -> list[Target]:
    """Keep one shard of a file that is debugged, or whose cases are named. It runs them all."""
    kept: dict[str, Target] = {}
    for test in tests:
        is_whole = test.get(fields.ShardsField).value > 1 and _ignores_shards(test, options)
        kept.setdefault(unsharded(test.address.spec) if is_whole else test.address.spec, test)
    return list(kept.values())


async def _for_a_hook(test: Target, named: list[str]) -> Share:
    usual = (each.removesuffix("**").rstrip("/") for each in test[fields.InputsField].value)
    globs = map(glob.escape, named) if named else usual
    (found,) = await engine.matching_paths([PathGlobs(filter(None, globs))])
    paths = (*found.dirs, *found.files)
    others = files_of([each for each in await engine.all_targets() if not runs_a_hook(each)])
    left_out = {file for file in others if any(is_within(file, path) for path in paths or [""])}
    return Share(paths or (".",), left_out=tuple(sorted(left_out)))


async def share_of(tests: list[Target], options: TestOptions, *, is_asked_for: bool) -> Share:
    """With `is_asked_for`, its files run even if pytest's own search would pass them over."""
    first, paths, searched = tests[0], list[str](), []
    for test, file in zip(tests, files_of(tests)):
        paths += [f"{file}::{case}" for case in options.named.cases_of(test)] or [file]
        if (start := test[fields.SearchedFromField].value) and not is_asked_for:
            searched.append((file, start))
    share = Share(tuple(paths), tuple(searched))
    if runs_a_hook(first):
        share = await _for_a_hook(first, options.named.cases_of(first))
    # Pants runs the files side by side. Only one that is run alone has the machine to itself.
    arguments = list(first[fields.ArgsField].value or ())
    if len(options.named.files) == 1 or runs_a_hook(first):
        arguments += options.pytest.args
    takes_marked = first[fields.TakesMarkedField].value
    return replace(
        share,
        marker="" if takes_marked is None else first[fields.DeviceMarkerField].value or "",
        takes_marked=bool(takes_marked),
        may_use_workers=any(map(_WORKERS.match, arguments)),
        shard=first[fields.ShardField].value,
        shards=1 if _ignores_shards(first, options) else first[fields.ShardsField].value,
    )


async def workers_in_settings(test: Target) -> int:
    """Return the number that pytest's settings give `-n`, or 0."""
    return (await pytest_config_for(parent(files_of([test])[0]))).collection.workers
