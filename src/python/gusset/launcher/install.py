"""Installs Pants and Gusset's dependencies from their locks. `./pants` runs this file once.

Usage: install.py RUNTIME. It runs on the machine's own Python, 3.9 or later, which may have
nothing but its standard library.
"""

from __future__ import annotations

import os
import shutil
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from gusset.errors import GussetError, explained_os_errors
from gusset.launcher import runtime
from gusset.platforms import AMD64, host_platform
from gusset.stacks import own_locks
from gusset.store import parallel
from gusset.store.environments import ensure_environment
from gusset.store.fetch import Fetcher
from gusset.store.layout import Store
from gusset.store.machine import Machine, network_variables
from gusset.store.pins import Environment
from gusset.store.progress import Progress

_SERVER = '#!/bin/sh\nexec "$GUSSET_RUNTIME/pants/bin/python" "$GUSSET_START_PANTS" "$@"\n'


def install(fetcher: Fetcher, name: str) -> None:
    pants = own_locks.environment("pants", ["pantsbuild-pants"])
    gusset = own_locks.environment("gusset", list(runtime.DEPENDENCIES.values()))

    def make(staging: Path) -> None:
        fetcher.progress.say(f"Setting up Pants and Gusset in {fetcher.store.root}, once.")
        download(fetcher, pants, gusset)
        with fetcher.store.scratch() as scratch:
            # py-rattler unpacks the interpreters, so it has to run before there is one.
            rattler = next(pin for pin in gusset.packages if pin.name == "py-rattler")
            with zipfile.ZipFile(fetcher.package(rattler)) as wheel:
                wheel.extractall(scratch)
            sys.path.insert(0, str(scratch))
            paths = parallel.each(lambda pins: ensure_environment(fetcher, pins), [pants, gusset])
        staging.mkdir()
        for link, path in zip(("pants", "gusset"), paths):
            (staging / link).symlink_to(Path("..", "..", path.relative_to(fetcher.store.root)))
        runtime.write_pins(staging, gusset)
        # The wheel has the native client without its run bit.
        client = paths[0] / pants.interpreter.site_packages / "pants/bin/native_client"
        shutil.copyfile(client, staging / "client")
        (staging / "server").write_text(_SERVER)
        for program in ("client", "server"):
            (staging / program).chmod(0o555)

    fetcher.store.ensure("runtimes", name, make, usable=runtime.is_complete)


def download(fetcher: Fetcher, *environments: Environment) -> None:
    """Try the index in PANTS_GUSSET_INDEX_URL, which need not have Pants, and then pip's."""
    packages = {pin for environment in environments for pin in environment.packages}
    if url := os.environ.get("PANTS_GUSSET_INDEX_URL"):
        machine = replace(fetcher.machine, index_option=url)
        try:
            parallel.each(replace(fetcher, machine=machine).package, packages)
        except GussetError as error:
            fetcher.progress.say(f"{str(error).splitlines()[0]} Trying pip's index instead.")
    parallel.each(fetcher.package, packages)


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
            install(outside_pants(), name)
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
