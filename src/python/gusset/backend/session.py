"""What Gusset does around each run of Pants.

Before any goal starts it writes the handoff (see `gusset.model.handoff`). While goals run it
shows the processes' progress, which Pants would hold back until they exit. Last, it prints the
notices and deletes the handoff.
"""

import json
import logging
import os
import shutil
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from pants.base.build_root import BuildRoot
from pants.engine.env_vars import CompleteEnvironmentVars
from pants.engine.environment import EnvironmentName
from pants.engine.internals.options_parsing import _Options
from pants.engine.internals.scheduler import Workunit
from pants.engine.internals.session import RunId
from pants.engine.rules import QueryRule, rule
from pants.engine.streaming_workunit_handler import (
    StreamingWorkunitContext,
    WorkunitsCallback,
    WorkunitsCallbackFactory,
    WorkunitsCallbackFactoryRequest,
)
from pants.engine.unions import UnionRule
from pants.option.global_options import GlobalOptions

from gusset.backend import code, fork_server, watches
from gusset.backend.options import GussetOptions
from gusset.backend.runtime import ensure_runtime
from gusset.errors import explained_os_errors
from gusset.files import write_atomically
from gusset.model import codec, handoff
from gusset.model.handoff import CPU_SLOTS, MAX_NODES, SLOTS
from gusset.model.machine import MachineSettings, container_variables, network_variables, store_root
from gusset.model.stacks import own_locks
from gusset.store import users

logger = logging.getLogger(__name__)

NAMED_CACHE = "gusset"

CODE_COPIES = "code"  # Beside the handoffs, with a directory for each daemon.
_UNUSED = "Nothing in this run used these, so --gusset-source had no effect on them:"
_CACHE_FAILED = (
    "Requests to the remote cache failed, so their work was done here or was not shared. "
    "./gusset doctor checks its address and your token."
)
_copied: set[Path] = set()
# What `pants/process_slots.py` gave the latest scheduler, and found for this run.
device_slots = 0
max_nodes = 0


@dataclass(frozen=True)
class Installation:
    """Where this run's files are. Only processes that are never cached may be told."""

    python: Path
    handoff: Path

    @property
    def code(self) -> Path:
        return self.handoff.parent / CODE_COPIES / self.handoff.name


@rule
def find_installation(
    options: GlobalOptions, environ: CompleteEnvironmentVars, root: BuildRoot, _: RunId
) -> Installation:
    """Look in every run, since the store may have been deleted under the daemon."""
    # Checkouts, containers and hosts may share the named caches. A process finds the handoff of
    # its own run by its parent, which is this process, and which serves one run at a time.
    name = f"{os.uname().nodename}-{os.getpid()}"
    return Installation(
        ensure_runtime(root.path, environ) / "gusset/bin/python",
        Path(options.named_caches_dir, NAMED_CACHE, name),
    )


class Session(WorkunitsCallback):
    can_finish_async = False

    def __init__(
        self,
        installation: Installation,
        settings: handoff.Settings,
        environ: Mapping[str, str],
        overridden: Iterable[str],
        goals: Iterable[str],
    ) -> None:
        self._unused_overrides = set(overridden)
        self._directory = installation.handoff
        self._notices: dict[str | None, set[str]] = {}
        with explained_os_errors():
            _remove_abandoned(self._directory)
            self._directory.mkdir(mode=0o700, parents=True)
            (self._directory / handoff.SETTINGS_FILE).write_text(codec.dumps(settings))
            (self._directory / handoff.PYTHON_FILE).write_bytes(bytes(installation.python) + b"\n")
            self._progress = (self._directory / handoff.PROGRESS_FILE).open("a+")
            self._warnings = (self._directory / handoff.WARNINGS_FILE).open("a+")
            _copy_code(installation.code)
            fork_server.ensure(installation.python, installation.code, goals)
            self._user = users.User(Path(settings.store))
            self._user.add(users.EVERYTHING)
            variables = json.dumps({**environ, MAX_NODES: str(max_nodes)}).encode()
            self._servers = [
                self._serve("variables", lambda _: variables),
                self._serve(
                    handoff.MISSES_SOCKET, lambda question: watches.answer(question.read())
                ),
            ]

    def _serve(self, name: str, answer: Callable[[IO[bytes]], bytes]) -> socket.socket:
        server = socket.socket(socket.AF_UNIX)
        with handoff.socket_address(self._directory, name) as address:
            server.bind(address)
        server.listen(socket.SOMAXCONN)

        def serve() -> None:
            with server, suppress(OSError):  # Until it is shut down.
                while True:
                    client, _ = server.accept()
                    # A client may be killed halfway through its question.
                    with client, client.makefile("rb") as question, suppress(OSError, ValueError):
                        client.sendall(answer(question))

        threading.Thread(target=serve, daemon=True).start()
        return server

    def close(self) -> None:
        self._progress.close()
        self._warnings.close()
        with suppress(OSError):
            for server in self._servers:
                server.shutdown(socket.SHUT_RDWR)
            self._user.leave()
        shutil.rmtree(self._directory, ignore_errors=True)

    def __call__(
        self,
        *,
        completed_workunits: tuple[Workunit, ...],
        finished: bool,
        context: StreamingWorkunitContext,
        **_: Any,
    ) -> None:
        for line in self._progress.readlines():
            if not finished:  # By then it is old news, and would follow the summary.
                logger.info(line.rstrip())
        # Only at the end, because Pants drops a log line while `run` or `publish` has the console.
        for line in self._warnings.readlines() if finished else ():
            logger.warning(line.rstrip())
        for workunit in completed_workunits:
            if notice := workunit.get("metadata", {}).get("gusset_notice"):
                self._notices.setdefault(notice.heading, set()).add(notice.line)
                self._unused_overrides.discard(notice.source)
        if finished:
            self.close()
            counters = context.get_metrics()
            for verb in ("read", "write"):
                if failures := counters.get(f"remote_cache_{verb}_errors"):
                    self._notices.setdefault(_CACHE_FAILED, set()).add(f"- {failures} {verb}s")
            for name in self._unused_overrides:
                self._notices.setdefault(_UNUSED, set()).add(f"- {name}")
            print(*sorted(self._notices.pop(None, ())), sep="", end="", flush=True)
            for heading, lines in sorted(self._notices.items()):
                title = str(heading).format(count=len(lines))
                block = "\n".join(["", title, *sorted(filter(None, lines))])
                print(block, file=sys.stderr, flush=True)


def _copy_code(directory: Path) -> None:
    """Give the processes the code that is in their keys, whatever is edited while they run."""
    if directory not in _copied or not (directory / "gusset/processes/main.py").exists():
        _remove_abandoned(directory)
        write_atomically({directory / path: content for path, content in code.sources().items()})
        _copied.add(directory)


def _remove_abandoned(own: Path) -> None:
    """Delete what dead daemons left on this host. Their handoffs may hold credentials."""
    for path in own.parent.glob(f"{os.uname().nodename}-*"):
        host, _, pid = path.name.rpartition("-")
        if path == own or (host == os.uname().nodename and not Path("/proc", pid).exists()):
            shutil.rmtree(path, ignore_errors=True)


@dataclass(frozen=True)
class SessionRequest:
    pass


@rule
def prepare_session(
    _: SessionRequest,
    installation: Installation,
    options: GussetOptions,
    global_options: GlobalOptions,
    root: BuildRoot,
    environ: CompleteEnvironmentVars,
    command_line: _Options,
) -> WorkunitsCallbackFactory:
    machine = MachineSettings(
        network_variables(environ),
        index_option=options.index_url,
        conda_channel_option=options.conda_channel,
        debian_mirror_option=options.debian_mirror,
        debian_security_mirror_option=options.debian_security_mirror,
        debian_archives_option=tuple(options.debian_archives),
        debian_keyring_option=options.debian_keyring,
        indexes_option=tuple(options.indexes.items()),
        build_root=root.path,
        artifact_url_option=options.artifact_url,
        gusset_home=str(own_locks.home()),
        handoff=str(installation.handoff),
        container_variables=container_variables(environ),
        container_runtime_option=options.container_runtime,
        plain_http_registries_option=tuple(options.plain_http_registries),
        registry_mirrors_option=tuple(options.registry_mirrors.items()),
    )
    settings = handoff.Settings(str(store_root(environ)), machine)
    variables = {
        **environ,
        "PANTS_COLORS": str(global_options.colors),
        SLOTS: str(global_options.process_execution_local_parallelism + device_slots),
        CPU_SLOTS: str(global_options.process_execution_local_parallelism),
    }
    goals = command_line.options.goals
    return WorkunitsCallbackFactory(
        lambda: Session(installation, settings, variables, options.source_overrides, goals)
    )


EXTRA_RULES = [
    UnionRule(WorkunitsCallbackFactoryRequest, SessionRequest),
    QueryRule(WorkunitsCallbackFactory, [SessionRequest, EnvironmentName]),
]
