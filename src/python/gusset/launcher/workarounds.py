"""Changes to Pants 2.17.1 that no option or plugin can make. None alters a result."""

import ctypes
import gc
import importlib
import subprocess
import threading
import time
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

# Pants gives its daemon 60 s to start, which a busy CI machine can miss.
_DAEMON_START_SECONDS = 300
_CPU_SECONDS_BETWEEN_TRIMS = 5
_PEX_REQUESTS = ("PexRequest", "PexFromTargetsRequest", "_ConstraintsRepositoryPexRequest")


def _wait_longer_for_the_daemon() -> None:
    manager = importlib.import_module("pants.pantsd.process_manager").ProcessManager
    wait = manager.await_pid
    manager.await_pid = lambda self, _: wait(self, _DAEMON_START_SECONDS)


def _build_one_rule_graph() -> None:
    """Pants builds a second one, for two fifths of its start-up, just to install plugins."""
    initializer: Any = importlib.import_module("pants.init.options_initializer")
    create = initializer.create_bootstrap_scheduler
    resolve = initializer.PluginResolver._resolve_plugins

    class OnDemand:
        def __init__(self, *arguments: Any) -> None:
            self._created = cache(lambda: create(*arguments))

        @property
        def scheduler(self) -> Any:
            return self._created().scheduler

    def resolve_if_any(resolver: Any, bootstrapper: Any, *rest: Any) -> Any:
        plugins = bootstrapper.bootstrap_options.for_global_scope().plugins
        return resolve(resolver, bootstrapper, *rest) if plugins else ()

    initializer.create_bootstrap_scheduler = OnDemand
    initializer.PluginResolver._resolve_plugins = resolve_if_any


def _solve_the_rule_graph_in_parts() -> None:
    """Nine tenths of solving it go to the ways in which Pants's own rules can reach Pex.

    The solver starts afresh at a union, with only the environment in scope, which is all that these
    requests need. So each becomes a union whose one member is itself.
    """
    scheduler: Any = importlib.import_module("pants.engine.internals.scheduler")
    unions: Any = importlib.import_module("pants.engine.unions")
    register = scheduler.register_rules

    def register_with_unions(index: Any, membership: Any) -> Any:
        environment = importlib.import_module("pants.engine.environment").EnvironmentName
        requests = {
            kind for rule in index.rules for get in rule.input_gets for kind in get.input_types
        }
        members = dict(membership.union_rules)
        for kind in requests:
            if kind.__module__.startswith("pants.") and kind.__name__ in _PEX_REQUESTS:
                members[unions.union(kind, in_scope_types=[environment])] = [kind]
        return register(index, unions.UnionMembership(members))

    scheduler.register_rules = register_with_unions


def _collect_no_garbage_while_starting() -> None:
    """Imports and rules make many objects and no garbage."""
    gc.disable()
    scheduler: Any = importlib.import_module("pants.engine.internals.scheduler").Scheduler
    create = scheduler.__init__

    def create_and_collect(self: Any, **arguments: Any) -> None:
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        create(self, **arguments)

    scheduler.__init__ = create_and_collect


def _load_backends_once() -> None:
    """The daemon collects every backend's rules again for each run, in a tenth of a second."""
    initializer: Any = importlib.import_module("pants.init.options_initializer")
    load = initializer.load_backends_and_plugins
    without_plugins = cache(lambda backends: load([], None, list(backends)))

    def load_once(plugins: list[str], working_set: Any, backends: list[str], *rest: Any) -> Any:
        if plugins or rest:
            return load(plugins, working_set, backends, *rest)
        return without_plugins(tuple(backends))

    initializer.load_backends_and_plugins = load_once


def _hash_collections_by_content() -> None:
    """Pants gives them all one hash, so n requests that hold one take n squared comparisons."""
    collection: Any = importlib.import_module("pants.engine.collection").Collection

    def by_content(items: tuple[object, ...]) -> int:
        try:
            return tuple.__hash__(items)
        except TypeError:  # With one hash, nothing made their items hashable.
            return len(items)

    collection.__hash__ = by_content


def _keep_one_union_membership() -> None:
    """Pants makes several equal ones, and then compares them in full for each target."""
    kind: Any = importlib.import_module("pants.engine.unions").UnionMembership
    make, first_of_its_value = kind.from_rules, cache(lambda membership: membership)
    kind.from_rules = lambda rules: first_of_its_value(make(rules))


def _return_freed_memory() -> None:
    """Inferring the imports of 5,000 files leaves 2 GB that is free but still mapped.

    Pants forks to start each process, which takes time in proportion to that.
    """

    def trim() -> None:
        last = 0.0
        while True:
            time.sleep(1)
            if time.process_time() - last > _CPU_SECONDS_BETWEEN_TRIMS:
                ctypes.CDLL(None).malloc_trim(0)
                last = time.process_time()

    threading.Thread(target=trim, daemon=True).start()


def _spawn_git_without_forking() -> None:
    """Pants asks git six things in a run, and Python 3.9 forks unless it may leave files open.

    So git inherits the few descriptors that are inheritable, such as those of Pants's store.
    """
    binaries: Any = importlib.import_module("pants.core.util_rules.system_binaries")
    spawn = partial(subprocess.Popen, close_fds=False)
    binaries.subprocess = SimpleNamespace(Popen=spawn, PIPE=subprocess.PIPE)


def apply() -> None:
    _collect_no_garbage_while_starting()
    _wait_longer_for_the_daemon()
    _build_one_rule_graph()
    _solve_the_rule_graph_in_parts()
    _load_backends_once()
    _hash_collections_by_content()
    _keep_one_union_membership()
    _return_freed_memory()
    _spawn_git_without_forking()
