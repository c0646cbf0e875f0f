"""Installs Pants and Gusset's dependencies from their locks. `./pants` runs this file if need be.

Usage: install.py RUNTIME. It runs on the machine's own Python, 3.9 or later, which may have
nothing but its standard library.
"""

from __future__ import annotations

import os
import shutil
import sys
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from gusset.errors import GussetError, explained_os_errors
from gusset.launcher import runtime
from gusset.platforms import AMD64, host_platform
from gusset.stacks import own_locks
from gusset.store import hashes, parallel
from gusset.store.environments import ensure_environment
from gusset.store.fetch import Fetcher, large_ones_first
from gusset.store.interpreters import ensure_interpreter
from gusset.store.layout import Store
from gusset.store.machine import Machine, network_variables
from gusset.store.pins import Environment, Package
from gusset.store.progress import Progress
from gusset.store.repairs import repairing

_SERVER = '#!/bin/sh\nexec "$GUSSET_RUNTIME/pants/bin/python" "$GUSSET_START_PANTS" "$@"\n'


def install(fetcher: Fetcher, name: str) -> None:
    pants = own_locks.environment("pants", ["pantsbuild-pants"])
    gusset = own_locks.environment("gusset", list(runtime.DEPENDENCIES.values()))

    def make(staging: Path) -> None:
        store = fetcher.store
        fetcher.progress.say(f"Setting up Pants and Gusset in {store.root}, once.")
        with store.scratch() as scratch:
            paths = _environments(replace(fetcher, store=Store(store.root, scratch)), pants, gusset)
        (staging / "pythons").mkdir(parents=True)
        for part, path, pins in zip(runtime.PARTS, paths, (pants, gusset)):
            (staging / part).symlink_to(f"../../envs/{path.name}")
            (staging / "pythons" / part).symlink_to(f"../../../pythons/{pins.interpreter.key}")
        runtime.write_pins(staging, gusset)
        # The wheel has the native client without its run bit.
        client = paths[0] / pants.interpreter.site_packages / "pants/bin/native_client"
        shutil.copyfile(client, staging / "client")
        (staging / "server").write_text(_SERVER)
        for program in ("client", "server"):
            (staging / program).chmod(0o555)

    fetcher.store.ensure("runtimes", name, make, usable=runtime.is_complete)


def _environments(fetcher: Fetcher, *environments: Environment) -> list[Path]:
    wheels = large_ones_first(pin for environment in environments for pin in environment.packages)
    archives = [pin for each in environments for pin in each.interpreter.packages]

    wheel_of = _Downloads(fetcher).wheel

    def interpreter(environment: Environment) -> None:
        ensure_interpreter(fetcher, environment.interpreter)

    with parallel.head_start(wheel_of, wheels), fetcher.store.scratch() as scratch:
        # py-rattler finds and unpacks the interpreters, so it has to run before there is one.
        rattler = next(pin for pin in wheels if pin.name == "py-rattler")
        with zipfile.ZipFile(hashes.checked(wheel_of(rattler))) as wheel:
            wheel.extractall(scratch)
        sys.path.insert(0, str(scratch))
        with (
            parallel.head_start(fetcher.conda_package, archives),
            parallel.head_start(interpreter, environments),
        ):
            parallel.each(wheel_of, wheels)
            return parallel.each(partial(ensure_environment, fetcher), environments)


def download(fetcher: Fetcher, environment: Environment) -> None:
    parallel.each(_Downloads(fetcher).wheel, environment.packages)


class _Downloads:
    """Tries the index in PANTS_GUSSET_INDEX_URL, which need not have Pants, and then pip's."""

    def __init__(self, fetcher: Fetcher) -> None:
        url = os.environ.get("PANTS_GUSSET_INDEX_URL", "")
        self._chosen = replace(fetcher, machine=replace(fetcher.machine, index_option=url))
        self._fallback = fetcher
        self._given_up = not url

    def wheel(self, pin: Package) -> Path:
        try:
            if not self._given_up:
                return self._chosen.package(pin)
        except GussetError as error:
            if not self._given_up:
                self._given_up = True
                cause = str(error).splitlines()[0]
                self._chosen.progress.say(f"{cause} Trying pip's index instead.")
        return self._fallback.package(pin)


def outside_pants() -> Fetcher:
    machine = Machine(
        network_variables(os.environ),
        conda_channel_option=os.environ.get("PANTS_GUSSET_CONDA_CHANNEL", ""),
    )
    return Fetcher(Store.locate(os.environ), machine, Progress(sys.stderr.write))


def main(name: str) -> int:
    try:
        with explained_os_errors():
            if host_platform() != AMD64:
                raise GussetError(
                    "Gusset's Pants is locked for linux/amd64 only. Run it there: it builds "
                    "linux/arm64 images without emulation."
                )
            fetcher = outside_pants()
            repairing(fetcher, lambda: install(fetcher, name))
    except GussetError as error:
        print(f"Gusset cannot set up: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. The next run carries on from here.", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    status = main(*sys.argv[1:])
    sys.stderr.flush()
    os._exit(status)  # After an interrupt, do not wait for the downloads in flight.
