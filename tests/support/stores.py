"""Scratch stores that borrow the interpreter and pytest from the store this test runs out of."""

import os
import sys
from pathlib import Path

from gusset.model.machine import network_variables
from gusset.model.platforms import AMD64
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.pins import Environment
from gusset.model.stacks.slices import Slicer
from gusset.model.stacks.stack import Lockable
from gusset.store.context import Context
from gusset.store.layout import Store
from gusset.store.network.machine import Machine
from gusset.store.progress import Progress
from tests.support.wheels import Wheel

OUTER = Store(Path(sys.prefix).parents[1])
OWN_LOCK = Lock.read(Lockable("3rdparty", "gusset"), Path())
PYTHON = OWN_LOCK.interpreter(AMD64)


def real_wheel(pin):
    return Wheel(pin.name, pin.version, pin.filename, OUTER.blob(pin.sha256).read_bytes())


def runner_wheels():
    return [real_wheel(pin) for pin in Slicer(OWN_LOCK.packages(AMD64)).for_test([])]


def own_wheels(name):
    pins = Slicer(OWN_LOCK.packages(AMD64)).of([name])
    return [real_wheel(pin) for pin in pins if context_for(OUTER, "").package(pin)]


def seeded_store(directory):
    """A store that has an interpreter, and no wheel."""
    store = Store.locate({"GUSSET_CACHE": str(directory)})
    borrowed = [("pythons", PYTHON.key), *(("blobs", pin.sha256) for pin in PYTHON.packages)]
    for kind, key in borrowed:
        store.path(kind, key).parent.mkdir(parents=True, exist_ok=True)
        store.path(kind, key).symlink_to(OUTER.path(kind, key))
    return store


def context_for(store, index_url="http://127.0.0.1:9/simple", variables=None, **options):
    environ = {**os.environ, "no_proxy": "127.0.0.1", **(variables or {})}
    machine = Machine(network_variables(environ), index_url, **options)
    return Context(store, machine, Progress(sys.stderr.write))


def environment(*wheels):
    return Environment("3rdparty:toy", PYTHON, tuple(wheel.pin() for wheel in wheels))


def leftovers(store):
    return list((store.root / "tmp").glob("*"))
