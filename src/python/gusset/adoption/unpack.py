"""The `__main__` of a repository's archive of Gusset, which unpacks it into the store."""

from __future__ import annotations

import os
import sys
import zipfile
from pathlib import Path

from gusset.errors import GussetError, explained_os_errors
from gusset.store.layout import Store


def main(archive: str, sha256: str) -> int:
    def unpack(staging: Path) -> None:
        with zipfile.ZipFile(archive) as members:
            members.extractall(staging)

    try:
        with explained_os_errors():
            Store.locate(os.environ).ensure("runtimes", f"gusset-{sha256}", unpack)
    except GussetError as error:
        print(f"Gusset cannot set up: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv))
