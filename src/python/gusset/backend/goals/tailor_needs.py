"""The part of `./pants tailor` that writes down what the last runs found that tests need."""

from __future__ import annotations

import json
import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass

from pants.base.build_root import BuildRoot
from pants.core.goals.tailor import PutativeTarget, PutativeTargets, PutativeTargetsRequest
from pants.core.util_rules.distdir import DistDir
from pants.engine.rules import _uncacheable_rule, rule
from pants.engine.target import AllTargets, Target
from pants.engine.unions import UnionRule

from gusset.backend import processes
from gusset.backend.execution.needs import Needs, entry_for, needs_of
from gusset.backend.notices import post_now
from gusset.backend.stacks.sandboxes import SandboxBase
from gusset.backend.targets.needs import TestNeeds
from gusset.backend.versions import Get
from gusset.model.sandboxes import LOCK_NAME, SuppliersRequest
from gusset.model.tests import results
from gusset.model.tests.results import Record

_RUNS_READ = 50
_NO_PACKAGE = "Found no Debian package for these. If you know one, add it to `system_packages`:"
_LOCK_IT = f"To pin the new `system_packages`, run ./pants generate-lockfiles --resolve={LOCK_NAME}"


@dataclass(frozen=True)
class PutativeNeeds(PutativeTargetsRequest):
    pass


@dataclass(frozen=True)
class Wanting:
    """The records of the tests that needed more when they last ran."""

    records: tuple[Record, ...]


@_uncacheable_rule
def read_last_runs(root: BuildRoot, dist: DistDir) -> Wanting:
    directory, latest = root.pathlib_path / dist.relpath / results.DIRECTORY, dict[str, Record]()
    runs = []
    for path in sorted(directory.rglob("*.json"), key=lambda path: path.name)[-_RUNS_READ:]:
        with suppress(ValueError):  # `./gusset report` names a damaged file.
            runs.append(results.decode(json.loads(path.read_bytes())))
    for run in sorted(runs, key=lambda run: run.finished):
        for record in run.tests:
            # A run of some of its cases, or of none, does not show that a test needs nothing.
            if record.inputs or record.lacked or (record.cases and not record.partial):
                latest[record.target] = record
    return Wanting(tuple(record for record in latest.values() if record.inputs or record.lacked))


async def _suppliers(names: set[str]) -> dict[str, str]:
    if not names:
        return {}
    request = SuppliersRequest((await Get(SandboxBase)).spec.suite, tuple(sorted(names)))
    found = dict(await processes.run(request, "Find Debian packages"))
    for name in names - found.keys():
        await post_now(_NO_PACKAGE, f"- {name}")
    return found


def _proposal(directory: str, needs: Needs, entries: list[str]) -> PutativeTarget:
    fields = {"tests": entries, "inputs": needs.inputs, "system_packages": needs.system_packages}
    # Pants puts quotes around each string, and escapes nothing.
    escaped = {
        alias: tuple(json.dumps(text, ensure_ascii=False)[1:-1] for text in texts)
        for alias, texts in fields.items()
        if texts
    }
    stem = re.sub(r"\W", "_", posixpath.basename(entries[0]).removesuffix(".py").lstrip(":"))
    return PutativeTarget(directory, f"{stem}_needs", TestNeeds.alias, (), (), kwargs=escaped)


@rule
async def propose_needs(
    request: PutativeNeeds, wanting: Wanting, targets: AllTargets
) -> PutativeTargets:
    by_address = {target.address.spec: target for target in targets if wanting.records}
    tests: list[tuple[Target, Record]] = [
        (test, record)
        for record in wanting.records
        if (test := by_address.get(record.target))
        and {test.residence_dir, test.address.spec_path}.intersection(request.dirs)
    ]
    suppliers = await _suppliers({name for _, record in tests for name in record.lacked})
    new: dict[tuple[str, str], tuple[set[str], set[str]]] = {}  # A file's, on all its stacks.
    for test, record in tests:
        written = await needs_of([test])
        inputs, packages = new.setdefault((test.address.spec_path, entry_for(test)), (set(), set()))
        supplied = {suppliers[name] for name in record.lacked if name in suppliers}
        inputs.update(set(record.inputs).difference(written.inputs))
        packages.update(supplied.difference(written.system_packages))
    alike: dict[tuple[str, Needs], list[str]] = {}
    for (directory, entry), (inputs, packages) in sorted(new.items()):
        if inputs or packages:
            needs = Needs(tuple(sorted(inputs)), tuple(sorted(packages)))
            alike.setdefault((directory, needs), []).append(entry)
        if packages:
            await post_now(_LOCK_IT, "")
    return PutativeTargets(_proposal(*key, entries) for key, entries in alike.items())


EXTRA_RULES = [UnionRule(PutativeTargetsRequest, PutativeNeeds)]
