"""Ways in which a file in the store goes bad."""

import os

from gusset.store import hashes


def flip(path, offset=None):
    offset = path.stat().st_size // 2 if offset is None else offset
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1) or b"\0"
        file.seek(offset)
        file.write(bytes([byte[0] ^ 1]))


def keeping_times(damage):
    def apply(path):
        status = path.stat()
        damage(path)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    return apply


def spoil(path, damage):
    if path.exists():
        path.chmod(path.stat().st_mode | 0o200)
        damage(path)


def flip_unseen(path, offset=None):
    spoil(path, keeping_times(lambda path: flip(path, offset)))


def rotten(context, pin, offset=None):
    """As a later process would find it."""
    flip_unseen(context.package(pin), offset)
    hashes._known_good.clear()
