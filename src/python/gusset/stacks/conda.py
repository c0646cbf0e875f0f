"""Choosing an interpreter's conda packages."""

from __future__ import annotations

import asyncio
import os
from datetime import datetime

from gusset.errors import GussetError
from gusset.platforms import Platform
from gusset.stacks.client_caches import client_cache, refuse_full_disk
from gusset.stacks.spec import Stack
from gusset.store import urls
from gusset.store.fetch import Fetcher
from gusset.store.pins import CondaPackage, Interpreter


def solve_interpreter(fetcher: Fetcher, stack: Stack, platform: Platform) -> Interpreter:
    import rattler
    from rattler.exceptions import GatewayError, InvalidChannelError, SolverError

    channel = fetcher.machine.conda_channel
    os.environ.update(fetcher.machine.client_environ())  # py-rattler takes them no other way.
    system = {"__unix": "0", "__linux": "4.18", "__glibc": stack.glibc}
    try:
        with client_cache() as cache:
            records = asyncio.run(
                rattler.solve(
                    [channel],
                    # Wheels expect the system to have a C++ runtime; pin that too.
                    [f"python {stack.python}.* {_build(stack)}", "libstdcxx"],
                    exclude_newer=datetime.fromisoformat(stack.exclude_newer)
                    if stack.exclude_newer
                    else None,
                    gateway=rattler.Gateway(cache_dir=cache),
                    platforms=[rattler.Platform(platform.conda_subdir), "noarch"],
                    virtual_packages=[
                        rattler.GenericVirtualPackage(
                            rattler.PackageName(name), rattler.Version(version), "0"
                        )
                        for name, version in system.items()
                    ],
                )
            )
    except SolverError:
        raise GussetError(
            f"{stack.address}: conda-forge has no Python {stack.python} for {platform.name} with "
            f'glibc {stack.glibc}. Set `python` to a released version, such as "3.12".'
        ) from None
    except (GatewayError, InvalidChannelError) as error:
        refuse_full_disk(stack, str(error))
        raise GussetError(
            f"{stack.address}: could not read the list of interpreters from "
            f"{urls.origin(channel)}: {urls.redact(str(error))}\n"
            "Check the network and [gusset].conda_channel."
        ) from None
    pins = [
        CondaPackage(
            name=record.name.normalized,
            version=str(record.version),
            path=f"{record.subdir}/{record.file_name}",
            sha256=(record.sha256 or b"").hex(),
        )
        for record in records
    ]
    return Interpreter(tuple(sorted(pins, key=lambda pin: pin.name)))


def _build(stack: Stack) -> str:
    """The build string of ordinary CPython, as against PyPy and the free-threaded build."""
    minor = int(stack.python.split(".")[1])
    return f"*_cp3{minor}" if minor >= 13 else "*_cpython"
