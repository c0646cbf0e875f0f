"""Installs conda packages with py-rattler. Run as: link_main.py TARGET PREFIX CACHE ARCHIVE...

It is a process of its own because py-rattler's threads can crash a Python that shuts down in order,
and because unpacking holds over 100 MB.
"""

import os
import sys
from pathlib import Path


def main(target: str, prefix: str, cache: str, *archives: str) -> None:
    import asyncio

    import rattler

    records = []
    for archive in map(Path, archives):
        stem = archive.name.removesuffix(".conda").removesuffix(".tar.bz2")
        name, version, build = stem.rsplit("-", 2)
        record = rattler.PackageRecord(name, version, rattler.BuildString(build), 0, "noarch")
        records.append(rattler.RepoDataRecord(record, archive.name, archive.as_uri(), "file:///"))
    asyncio.run(
        rattler.install(
            records, target, Path(cache), alternative_target_prefix=prefix, show_progress=False
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)
