"""Finding the Debian package that has a library."""

import gzip
import json
import re
from collections.abc import Sequence
from pathlib import Path

from gusset import urls
from gusset.debian import indexes, mirror
from gusset.errors import GussetError
from gusset.model import codec
from gusset.model.platforms import Platform
from gusset.store.context import Context


def packages_with(
    context: Context, suite: str, platform: Platform, libraries: Sequence[str]
) -> dict[str, str]:
    """Name a package for each library that has one. It is advice, so no failure is an error."""

    def search(path: Path) -> None:
        names = "|".join(map(re.escape, libraries))
        pattern = re.compile(rf"/({names})\s+\S*/(\S+)$".encode())
        with gzip.open(index_of(context, suite, platform.architecture)) as index:
            lines = (line for line in index if b".so" in line and b"lib" in line[:7])
            found = [match for line in lines if (match := pattern.search(line))]
        # The one in the loader's own directories wins over those that others keep to themselves.
        found.sort(key=lambda m: (m.string.split()[0].count(b"/"), len(m.string)), reverse=True)
        path.write_text(json.dumps({match[1].decode(): match[2].decode() for match in found}))

    try:
        key = codec.digest("debian contents", suite, platform.name, libraries)
        return dict(json.loads(context.store.ensure("surveys", key, search).read_bytes()))
    except (GussetError, urls.HttpError):
        return {}


def index_of(context: Context, suite: str, architecture: str) -> Path:
    root = urls.join(mirror.mirror_url(context.machine), f"dists/{suite}")
    name = f"main/Contents-{architecture}.gz"
    release = context.client.page(urls.join(root, "InRelease")).body.decode("latin-1")
    return indexes.download(context, root, release, name, mirror.SETTING)
