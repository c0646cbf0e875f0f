"""Keeping what tests wrote among the repository's files, or saying that it was discarded."""

from __future__ import annotations

from collections.abc import Mapping

from pants.build_graph.address import Address
from pants.engine.fs import FileEntry

from gusset.backend import engine
from gusset.backend.execution.options import TestOptions
from gusset.backend.last_writes import LastWrites, write_last
from gusset.backend.notices import post_now
from gusset.backend.patterns import Patterns
from gusset.backend.tests.running import Run
from gusset.backend.versions import Get
from gusset.backend.working_tree import WorkingTree
from gusset.model.tests.run import WRITES
from gusset.quoting import first_few

_DISCARDED = (
    "These tests changed their copy of the repository, and their writes were discarded ({count}). "
    "To keep them, as for snapshots, pass --gusset-keep-writes:"
)
_KEPT = "Kept what the tests wrote ({count}):"
_DISPUTED = "Not kept, because tests disagree on them. Run one test at a time, on one stack:"


def _of_the_repository(paths: tuple[str, ...], tree: WorkingTree) -> list[str]:
    new = Patterns(tree.ignores).outside(set(paths) - tree.files.keys())
    return sorted({*new, *(tree.files.keys() & paths)})


async def handle_writes(runs: Mapping[tuple[Address, ...], Run], options: TestOptions) -> list[str]:
    """Return the reasons why the run fails."""
    versions: dict[str, set[FileEntry | None]] = {}
    for tests, run in runs.items():
        if not (run.result and (found := run.findings) and (found.written or found.deleted)):
            continue
        tree = await Get(WorkingTree)
        written, deleted = (
            _of_the_repository(each, tree) for each in (found.written, found.deleted)
        )
        if options.gusset.keep_writes:
            saved = await engine.subset(run.result.output_digest, [f"{WRITES}/**"])
            entries = await engine.entries(await engine.unprefixed(saved, WRITES))
            for path in (*written, *deleted):
                versions.setdefault(path, set()).add(entries.get(path))
        elif written or deleted:
            await post_now(_DISCARDED, f"- {tests[0]}: {first_few([*written, *deleted], 3)}")
    if not versions:
        return []
    agreed = {path: next(iter(each)) for path, each in versions.items() if len(each) == 1}
    for path in versions:
        verb = "wrote" if agreed.get(path) else "deleted"
        await post_now(
            *((_KEPT, f"- {verb} {path}") if path in agreed else (_DISPUTED, f"- {path}"))
        )
    kept = list(filter(None, agreed.values()))
    await write_last(
        LastWrites(
            tuple((await engine.contents(await engine.written(kept))).items()),
            frozenset(entry.path for entry in kept if entry.is_executable),
            tuple(path for path, entry in agreed.items() if not entry),
        )
    )
    return [_DISPUTED] if versions.keys() - agreed.keys() else []
