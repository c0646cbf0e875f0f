"""Real build backends, for a toy index to serve."""

from pathlib import Path

from gusset.model.platforms import AMD64
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.slices import Slicer
from gusset.model.stacks.stack import Lockable
from tests.support.stores import real_wheel


def backend_wheels():
    lock = Lock.read(Lockable("tests/support", "build-backends"), Path())
    return [real_wheel(pin) for pin in Slicer(lock.packages(AMD64)).shipped()]
