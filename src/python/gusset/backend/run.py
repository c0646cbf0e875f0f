"""What Gusset does around each run of Pants.

Before any goal starts it writes the handoff (see `gusset.processes.handoff`). While goals run it
shows the processes' progress, which Pants would hold back until they exit. Last, it prints the
notices and deletes the handoff.
"""

from __future__ import annotations

import json
import logging
import os
import shutil
import socket
import sys
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pants.base.build_root import BuildRoot
from pants.engine.env_vars import CompleteEnvironmentVars
from pants.engine.internals.scheduler import Workunit
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.streaming_workunit_handler import (
    StreamingWorkunitContext,
    WorkunitsCallback,
    WorkunitsCallbackFactory,
    WorkunitsCallbackFactoryRequest,
)
from pants.engine.unions import UnionRule
from pants.option.global_options import GlobalOptions
from pants.util.logging import LogLevel

from gusset import codec
from gusset.backend.options import GussetOptions
from gusset.backend.products import Notice, PostedNotice
from gusset.devices.host import SLOTS
from gusset.errors import GussetError, explained_os_errors
from gusset.launcher import runtime
from gusset.processes import handoff
from gusset.stacks import own_locks
from gusset.store import users
from gusset.store.layout import Store
from gusset.store.machine import Machine, container_variables, network_variables

logger = logging.getLogger(__name__)

NAMED_CACHE = "gusset"

NOT_AS_LOCKED = "Not as locked, because of --gusset-source:"
_UNUSED = "Nothing in this run used these, so --gusset-source had no effect on them:"
_CACHE_FAILED = (
    "Requests to the remote cache failed, so their work was done here or was not shared. "
    "./gusset doctor checks its address and your token."
)


@dataclass(frozen=True)
class Installation:
    """Where this run's files are. Only processes that are never cached may be told."""

    runtime: Path
    handoff: Path


@rule
def find_installation(options: GlobalOptions, environ: CompleteEnvironmentVars) -> Installation:
    if "GUSSET_RUNTIME" not in environ:
        raise GussetError("Gusset's backend must be started through its launcher. Run ./pants.")
    # Checkouts, containers and hosts may share the named caches. A process finds the handoff of
    # its own run by its parent, which is this process, and which serves one run at a time.
    name = f"{os.uname().nodename}-{os.getpid()}"
    return Installation(
        Path(environ["GUSSET_RUNTIME"]), Path(options.named_caches_dir, NAMED_CACHE, name)
    )


class Run(WorkunitsCallback):
    def __init__(
        self,
        installation: Installation,
        settings: handoff.Settings,
        environ: Mapping[str, str],
        overridden: Iterable[str],
    ) -> None:
        self._overridden = set(overridden)
        self._directory = installation.handoff
        self._notices: dict[str, set[str]] = {}
        with explained_os_errors():
            _remove_abandoned(self._directory)
            self._directory.mkdir(mode=0o700, parents=True)
            (self._directory / handoff.SETTINGS_FILE).write_text(codec.dumps(settings))
            python = runtime.python(installation.runtime)
            (self._directory / handoff.PYTHON_FILE).write_bytes(bytes(python) + b"\n")
            self._progress = (self._directory / handoff.PROGRESS_FILE).open("a+")
            self._user = users.User(Path(settings.store))
            self._user.add(users.EVERYTHING)
            self._server = socket.socket(socket.AF_UNIX)
            with handoff.socket_address(self._directory) as address:
                self._server.bind(address)
        self._server.listen(socket.SOMAXCONN)
        threading.Thread(target=self._serve, args=(json.dumps(environ),), daemon=True).start()

    def _serve(self, variables: str) -> None:
        with self._server, suppress(OSError):  # Until it is shut down.
            while True:
                with self._server.accept()[0] as client, suppress(OSError):
                    client.sendall(variables.encode())

    @property
    def can_finish_async(self) -> bool:
        return False

    def __call__(
        self,
        *,
        completed_workunits: tuple[Workunit, ...],
        finished: bool,
        context: StreamingWorkunitContext,
        **_: Any,
    ) -> None:
        for line in self._progress.readlines():
            if line.startswith("Warning: "):
                logger.warning(line.removeprefix("Warning: ").rstrip())
            elif not finished:  # By then it is old news, and would follow the summary.
                logger.info(line.rstrip())
        for workunit in completed_workunits:
            metadata = workunit.get("metadata", {})
            if "gusset_heading" in metadata:
                lines = self._notices.setdefault(metadata["gusset_heading"], set())
                lines.add(metadata["gusset_line"])
        if finished:
            self._progress.close()
            with suppress(OSError):
                self._server.shutdown(socket.SHUT_RDWR)
                self._user.leave()
            counters = context.get_metrics()
            for verb in ("read", "write"):
                if failures := counters.get(f"remote_cache_{verb}_errors"):
                    self._notices.setdefault(_CACHE_FAILED, set()).add(f"- {failures} {verb}s")
            used = {line.split()[1] for line in self._notices.get(NOT_AS_LOCKED, ())}
            for name in self._overridden - used:
                self._notices.setdefault(_UNUSED, set()).add(f"- {name}")
            shutil.rmtree(self._directory, ignore_errors=True)
            print(*sorted(self._notices.pop("", ())), sep="", end="", flush=True)
            for heading, lines in sorted(self._notices.items()):
                title = heading.format(count=len(lines))
                print("", title, *sorted(lines), sep="\n", file=sys.stderr, flush=True)


def _remove_abandoned(own: Path) -> None:
    """Delete the handoffs that killed runs left on this host, since they may hold credentials."""
    for path in own.parent.glob(f"{os.uname().nodename}-*"):
        host, _, pid = path.name.rpartition("-")
        if path == own or (host == os.uname().nodename and not Path("/proc", pid).exists()):
            shutil.rmtree(path, ignore_errors=True)


class RunRequest:
    pass


@rule
def prepare_run(
    _: RunRequest,
    installation: Installation,
    options: GussetOptions,
    global_options: GlobalOptions,
    root: BuildRoot,
    environ: CompleteEnvironmentVars,
) -> WorkunitsCallbackFactory:
    machine = Machine(
        network_variables(environ),
        index_option=options.index_url,
        conda_channel_option=options.conda_channel,
        debian_mirror_option=options.debian_mirror,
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
    settings = handoff.Settings(str(Store.locate(environ).root), machine)
    variables = {
        **environ,
        "PANTS_COLORS": str(global_options.colors),
        SLOTS: str(global_options.process_execution_local_parallelism),
    }
    return WorkunitsCallbackFactory(
        lambda: Run(installation, settings, variables, options.source_overrides)
    )


@rule(level=LogLevel.DEBUG, desc="Gusset notice")
def post_notice(notice: Notice) -> PostedNotice:
    return PostedNotice(notice)


def rules() -> Iterable[Rule | UnionRule]:
    return [*collect_rules(), UnionRule(WorkunitsCallbackFactoryRequest, RunRequest)]
