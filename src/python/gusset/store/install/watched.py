"""Noticing that a virtualenv changed while it was in use. All that run on a stack share one."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from gusset.model.stacks.pins import Environment
from gusset.store import integrity
from gusset.store.context import Context
from gusset.store.install.environments import ensure_environment
from gusset.store.install.interpreters import ensure_interpreter


class WatchedEnvironment:
    def __init__(
        self,
        context: Context,
        environment: Environment,
        additions: Mapping[str, str] | None = None,
        *,
        check_first: bool = True,
        mounted: bool = False,
    ) -> None:
        """Without `check_first`, the virtualenv is searched for damage while it is in use."""
        self._store, self._mounted = context.store, mounted
        self._has_writers = context.store.notes and context.store.notes / "unsandboxed"
        if self._has_writers and not mounted:
            self._has_writers.touch()
        self._ensure = partial(ensure_environment, context, environment, additions, mounted=mounted)
        self.path = self._ensure(check=check_first)
        python = ensure_interpreter(context, environment.interpreter, mounted=mounted)
        self.python = python.parents[1]
        self._intact = ThreadPoolExecutor(1).submit(self._store.holds, "envs", self.path.name)
        self._inodes = {each: each.stat().st_ino for each in (self.path, self.python)}
        self._since = time.time_ns()

    def mend_earlier_damage(self) -> bool:
        """Repair the virtualenv if it was damaged before its use, and say whether it was."""
        if was_damaged := not self._intact.result():
            self._ensure()
        return was_damaged

    def mend(self) -> str | None:
        """Repair the virtualenv if it changed, even for a while. Return a changed path, if any."""
        # A sandbox has it read-only, but a test without one has other links to the same files.
        is_safe = self._mounted and self._has_writers and not self._has_writers.exists()
        searched = () if is_safe else self._inodes
        changed = [name for each in searched for name in integrity.changes(each, self._since)]
        if not changed and all(each.stat().st_ino == inode for each, inode in self._inodes.items()):
            return None
        # Its files are links to those of unpacked wheels, which may have changed with them.
        self._store.forget_checks()
        self._ensure()
        return next((name for name in changed if name != "."), "a file")
