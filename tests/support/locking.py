"""Locking toy stacks without Pants."""

from gusset.model.locking import Policy
from gusset.model.platforms import AMD64, ARM64
from gusset.model.stacks import lockfile
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.stack import Stack
from gusset.stacks.generate import generate
from tests.support.stores import PYTHON


def stack(*requirements, name="toy", accelerator="cpu", **fields):
    fields.setdefault("test_runner", ())
    return Stack("3rdparty", name, accelerator, "3.12", requirements, **fields)


def lock(context, spec, old=None, upgrade=(), **options):
    """Keeps pins, and starts from the store's interpreter so that conda-forge is not asked."""
    files = dict(old.files) if old else {}
    for platform in (AMD64, ARM64):
        files[lockfile.interpreter_file(platform)] = lockfile.render_json(spec, PYTHON)
    policy = Policy(tuple(upgrade), keep_pins=True)
    return generate(context, spec, Lock(spec, files, must_be_fresh=False), policy, **options)


def pins(spec, generated, platform=AMD64):
    return {pin.name: pin for pin in Lock(spec, generated.files).packages(platform)}


def versions(spec, generated, platform=AMD64):
    return {name: pin.version for name, pin in pins(spec, generated, platform).items()}
