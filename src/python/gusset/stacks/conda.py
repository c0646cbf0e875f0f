"""Choosing the conda packages of an interpreter, or of a program that Gusset runs."""

import asyncio
import os
import re
from datetime import datetime

from gusset import urls
from gusset.errors import GussetError
from gusset.model.platforms import AMD64, Platform
from gusset.model.stacks.pins import CondaPackage, Interpreter
from gusset.model.stacks.stack import Lockable, Stack
from gusset.stacks.client_caches import client_cache, refuse_full_disk
from gusset.store.context import Context


def solve_interpreter(
    context: Context, stack: Stack, platform: Platform, like: Interpreter | None = None
) -> Interpreter:
    """Choose one that writes the same bytecode as `like`, or else the newest."""
    # Wheels expect the system to have a C++ runtime; pin that too.
    wanted = [f"python {stack.python}.* {_build(stack)}", "libstdcxx"]
    same = [f"{name} =={version}" for name, version in like.compiler_versions] if like else []
    for specs in ([*wanted, *same], wanted) if like else [wanted]:
        if pins := _solve(context, stack, specs, platform, stack.glibc, stack.exclude_newer):
            return Interpreter(pins)
    fix = ". Set `python` to a released version, and check [gusset].conda_channel."
    if stack.exclude_newer:
        fix = f" from before {stack.exclude_newer[:10]}. Change `python` or `exclude_newer`."
    raise GussetError(
        f"{stack.address}: conda-forge has no Python {stack.python} for {platform.name} with "
        f"glibc {stack.glibc}{fix}"
    )


def solve_program(context: Context, owner: Lockable, name: str) -> tuple[CondaPackage, ...]:
    if pins := _solve(context, owner, [name], AMD64, "2.28"):
        return pins
    raise GussetError(f"{owner.address}: the channel has no {name}. Check [gusset].conda_channel.")


def solve_tool(
    context: Context, owner: Lockable, wanted: list[str], platform: Platform, without: str = ""
) -> tuple[CondaPackage, ...]:
    """Leave out the packages that `without` matches, with all that only they need."""
    return _solve(context, owner, wanted, platform, "2.28", without=without)


def _solve(
    context: Context,
    owner: Lockable,
    wanted: list[str],
    platform: Platform,
    glibc: str,
    exclude_newer: str = "",
    without: str = "",
) -> tuple[CondaPackage, ...]:
    """Return the pins, or none if there is no solution."""
    import rattler
    from rattler.exceptions import GatewayError, InvalidChannelError, SolverError

    channel = context.machine.conda_channel
    os.environ.update(context.machine.client_environ())  # py-rattler takes them no other way.
    system = {"__unix": "0", "__linux": "4.18", "__glibc": glibc}
    try:
        with client_cache() as cache:
            records = asyncio.run(
                rattler.solve(
                    [channel],
                    wanted,
                    exclude_newer=datetime.fromisoformat(exclude_newer) if exclude_newer else None,
                    channel_relations="disabled",  # A lock names files of this one channel.
                    gateway=rattler.Gateway(cache_dir=cache),
                    platforms=[rattler.Subdir(platform.conda_subdir), "noarch"],
                    virtual_packages=[
                        rattler.GenericVirtualPackage(
                            rattler.PackageName(name),
                            rattler.Version(version),
                            rattler.BuildString("0"),
                        )
                        for name, version in system.items()
                    ],
                )
            )
    except SolverError:
        return ()
    except (GatewayError, InvalidChannelError) as error:
        refuse_full_disk(owner, str(error))
        raise GussetError(
            f"{owner.address}: could not read the list of interpreters from "
            f"{urls.origin(channel)}: {urls.redact(str(error))}\n"
            "Check the network and [gusset].conda_channel."
        ) from None
    if without:
        needs = {record.name.normalized: record.depends for record in records}
        reached = [text.split()[0] for text in wanted]
        for name in reached:  # It grows meanwhile.
            found = (text.split()[0] for text in needs.pop(name, ()))
            reached += (each for each in found if not re.fullmatch(without, each))
        records = [record for record in records if record.name.normalized in reached]
    pins = [
        CondaPackage(
            name=record.name.normalized,
            version=str(record.version),
            path=f"{record.subdir}/{record.file_name}",
            sha256=(record.sha256 or b"").hex(),
        )
        for record in records
    ]
    return tuple(sorted(pins, key=lambda pin: pin.name))


def _build(stack: Stack) -> str:
    """Return the build string of ordinary CPython, as against PyPy and the free-threaded build."""
    minor = int(stack.python.split(".")[1])
    return f"*_cp3{minor}" if minor >= 13 else "*_cpython"
