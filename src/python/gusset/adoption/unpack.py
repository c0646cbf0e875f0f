"""The `__main__` of a repository's archive of Gusset, which unpacks it into the store."""

import os
import sys
import zipfile
from pathlib import Path

from gusset.errors import exit_status
from gusset.store.layout import Store


def main(archive: str, sha256: str, *flags: str) -> None:
    def unpack(staging: Path) -> None:
        with zipfile.ZipFile(archive) as members:
            members.extractall(staging)

    path = Store.locate(os.environ).ensure("runtimes", f"gusset-{sha256}", unpack)
    if "--print" in flags:
        sys.stdout.buffer.write(bytes(path) + b"\n")


if __name__ == "__main__":
    sys.exit(exit_status(lambda: main(*sys.argv), "Gusset cannot set up: "))
