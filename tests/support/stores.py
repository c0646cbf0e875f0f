"""Scratch stores that borrow the interpreter and pytest from the store this test runs out of.

`gusset cache gc` may have deleted any entry of that store but the test's own environment, its
interpreter and the launcher's runtime. So ask `outer_context()` for a file, never `OUTER` itself.
"""

import os
import sys
from functools import partial
from pathlib import Path

from gusset import bootstrap
from gusset.debian import mirror
from gusset.model import sandboxes
from gusset.model.bases import DebianPins, debian_pins_file
from gusset.model.machine import network_variables
from gusset.model.platforms import AMD64
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.pins import Environment, Package
from gusset.model.stacks.slices import Slicer
from gusset.model.stacks.stack import Lockable
from gusset.store import parallel
from gusset.store.context import Context
from gusset.store.layout import Store
from gusset.store.network.machine import Machine
from gusset.store.progress import Progress
from tests.support.wheels import Wheel

OUTER = Store(Path(sys.prefix).parents[1])
OWN_LOCK = Lock.read(Lockable("3rdparty", "gusset"), Path())
PYTHON = OWN_LOCK.interpreter(AMD64)
# The py-rattler with which the launcher unpacks its first interpreter. No lock has it.
UNPACKER = Package("py-rattler", "", *bootstrap.UNPACKERS[AMD64.slug], ())
# Read once, since tests point these variables at their own servers.
_MACHINE = Machine(
    network_variables(os.environ),
    conda_channel_option=os.environ.get("PANTS_GUSSET_CONDA_CHANNEL", ""),
    debian_mirror_option=os.environ.get("PANTS_GUSSET_DEBIAN_MIRROR", ""),
)


def outer_context():
    """The machine's store and mirrors. It downloads what the store lacks."""
    return Context(OUTER, _MACHINE, Progress(sys.stderr.write))


def real_wheel(pin):
    return Wheel(pin.name, pin.version, pin.filename, outer_context().package(pin).read_bytes())


def runner_wheels():
    return [real_wheel(pin) for pin in Slicer(OWN_LOCK.packages(AMD64)).for_test([])]


def own_wheels(name):
    return [real_wheel(pin) for pin in Slicer(OWN_LOCK.packages(AMD64)).of([name])]


def lend(store, entries):
    """Link entries of the machine's store into a scratch one."""
    for entry in entries:
        link = store.path(entry.parent.name, entry.name)
        if not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(entry)


def lend_debian(store, lockable):
    """Lend the packages that every image on a base, or every sandbox, has."""
    pins = Lock.read(lockable, Path()).json(debian_pins_file(AMD64), DebianPins)
    lend(store, parallel.each(partial(mirror.download, outer_context()), pins.packages))


def lend_sandbox(store):
    """Lend those packages of Gusset's own sandbox that the machine has, such as its compilers."""
    pins = Lock.read(sandboxes.lockable(), Path()).json(debian_pins_file(AMD64), DebianPins)
    lend(store, filter(Path.exists, (OUTER.blob(p.sha256) for p in pins.packages + pins.optional)))


def seeded_store(directory):
    """A store that has an interpreter, and no wheel."""
    store = Store.locate({"GUSSET_CACHE": str(directory)})
    lend(store, [OUTER.path("pythons", PYTHON.key)])
    lend(store, map(outer_context().conda_package, PYTHON.packages))
    return store


def context_for(store, index_url="http://127.0.0.1:9/simple", variables=None, **options):
    environ = {**os.environ, "no_proxy": "127.0.0.1", **(variables or {})}
    machine = Machine(network_variables(environ), index_url, **options)
    return Context(store, machine, Progress(sys.stderr.write))


def environment(*wheels):
    return Environment("3rdparty:toy", PYTHON, tuple(wheel.pin() for wheel in wheels))


def leftovers(store):
    return list((store.root / "tmp").glob("*"))
