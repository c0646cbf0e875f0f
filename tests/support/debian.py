"""This repository's own Debian base, for toy images that have to run."""

import os

from gusset.errors import GussetError
from gusset.images.debian.mirror import mirror_url
from gusset.store.machine import Machine
from tests.support.tools import unavailable

BASE = 'debian_base(name="base", platforms=["linux/amd64", "linux/arm64"])'


def use_debian_base(repo):
    """Put the lock of BASE in `toy/`."""
    machine = Machine(debian_mirror_option=os.getenv("PANTS_GUSSET_DEBIAN_MIRROR", ""))
    try:
        mirror_url(machine, "bookworm")
    except GussetError:
        unavailable("this machine has no Debian mirror configured")
    repo.copy_base_lock()
