"""Making the daemon forget the files that have changed, before a run reads any.

Pants's watcher misses the files of a directory that was renamed, and changes of mode. It also tells
the daemon in its own time, which may be after the next run has begun. So each run compares what
`stat` says of every file with what it said at the last.
"""

import stat
import time
from typing import NamedTuple
from weakref import WeakKeyDictionary

from pants.engine.internals.scheduler import Scheduler

from gusset.backend.working_tree import TOO_NEW_NS, Status, WorkingTree
from gusset.inference.paths import ancestors, parent


class _Seen(NamedTuple):
    time: int
    ignores: tuple[str, ...]
    files: dict[str, Status]


_LAST: WeakKeyDictionary[Scheduler, _Seen] = WeakKeyDictionary()


def refresh(scheduler: Scheduler, tree: WorkingTree) -> None:
    last = _LAST.get(scheduler)
    now = _Seen(time.time_ns(), tree.ignores, {**tree.files, **tree.directories})
    if not last:
        scheduler.invalidate_all_files()  # It has read next to nothing yet.
    elif stale := _stale(last, now):
        scheduler.invalidate_files(stale)
    _LAST[scheduler] = now


def ignores_changed(scheduler: Scheduler, tree: WorkingTree) -> bool:
    last = _LAST.get(scheduler)
    return bool(last and last.ignores != tree.ignores)


def _stale(last: _Seen, now: _Seen) -> set[str]:
    found, moved = set(), set()
    for path in last.files.keys() | now.files.keys():
        old, new = last.files.get(path), now.files.get(path)
        if not (old and new) or old[:2] != new[:2]:
            found |= {path, parent(path)}  # A directory's listing has the kinds and the modes.
        elif old != new or (old.changed % 10**9 == 0 and old.changed > last.time - TOO_NEW_NS):
            found.add(path)
            if stat.S_ISDIR(new.mode) and new.changed != new.modified:
                moved.add(path)  # And back again, perhaps while the last run was reading.
    if moved:
        found.update(path for path in now.files if not moved.isdisjoint(ancestors(path)))
    return found
