"""Installs Pants and Gusset's libraries from their locks. Run as: install.py RUNTIME

bootstrap.py runs it on a temporary Python, which has only the libraries that are listed there.
"""

import os
import shutil
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from gusset.errors import GussetError, exit_status
from gusset.model.machine import network_variables
from gusset.model.stacks import own_locks
from gusset.model.stacks.pins import Environment
from gusset.store import integrity, parallel
from gusset.store.context import Context, large_ones_first
from gusset.store.install.environments import ensure_environment
from gusset.store.install.interpreters import ensure_interpreter
from gusset.store.layout import Store
from gusset.store.network.machine import Machine
from gusset.store.progress import Progress
from gusset.store.repairs import repairing

_WITHOUT_PANTS = "-gusset"  # The end of the name of such a runtime.
_SERVER = '#!/bin/sh\nexec "$GUSSET_RUNTIME/pants/bin/python" "$GUSSET_START_PANTS" "$@"\n'


def install(context: Context, name: str) -> None:
    """Make the runtime: links to both environments and their Pythons, and Pants's client."""
    parts = {"gusset": own_locks.environment("gusset", list(own_locks.LIBRARIES.values()))}
    if not name.endswith(_WITHOUT_PANTS):
        parts["pants"] = own_locks.environment("pants", ["pantsbuild-pants"])

    def make(staging: Path) -> None:
        store, interpreters = context.store, [pins.interpreter for pins in parts.values()]
        with store.scratch() as notes:
            noting = replace(context, store=Store(store.root, notes))
            with parallel.head_start(partial(ensure_interpreter, noting), interpreters):
                download(noting, *parts.values())
                paths = parallel.each(partial(ensure_environment, noting), parts.values())
        (staging / "pythons").mkdir(parents=True)
        for (part, pins), path in zip(parts.items(), paths):
            (staging / part).symlink_to(f"../../envs/{path.name}")
            (staging / "pythons" / part).symlink_to(f"../../../pythons/{pins.interpreter.key}")
            if part == "pants":
                _add_client(staging, path / pins.interpreter.site_packages)

    def is_complete(runtime: Path) -> bool:
        links = (runtime / directory / part for directory in ("", "pythons") for part in parts)
        return all(map(integrity.is_intact, links)) and (runtime / "gusset/bin/python").exists()

    context.store.ensure("runtimes", name, make, usable=is_complete)


def _add_client(runtime: Path, site_packages: Path) -> None:
    # The wheel has the native client without its run bit.
    shutil.copyfile(site_packages / "pants/bin/native_client", runtime / "client")
    (runtime / "server").write_text(_SERVER)
    for program in ("client", "server"):
        (runtime / program).chmod(0o555)


def download(context: Context, *environments: Environment) -> None:
    """Fetch wheels from PANTS_GUSSET_INDEX_URL, which need not have them, and then pip's index."""
    wheels = large_ones_first(pin for environment in environments for pin in environment.packages)
    if url := os.environ.get("PANTS_GUSSET_INDEX_URL"):
        chosen = replace(context, machine=replace(context.machine, index_option=url))
        try:
            parallel.each(chosen.package, wheels)
        except GussetError as error:
            context.progress.say(f"{error.problem.cause} Trying pip's index instead.")
    parallel.each(context.package, wheels)


def outside_pants() -> Context:
    machine = Machine(
        network_variables(os.environ),
        conda_channel_option=os.environ.get("PANTS_GUSSET_CONDA_CHANNEL", ""),
    )
    return Context(Store.locate(os.environ), machine, Progress(sys.stderr.write))


def main(name: str) -> None:
    context = outside_pants()
    repairing(context, lambda: install(context, name))


if __name__ == "__main__":
    status = exit_status(lambda: main(sys.argv[1]), "Gusset cannot set up: ")
    sys.stderr.flush()
    os._exit(status)  # After an interrupt, do not wait for the downloads in flight.
