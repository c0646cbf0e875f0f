"""Downloading an index that a Debian release file lists."""

import posixpath
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from gusset import urls
from gusset.errors import GussetError
from gusset.store.context import Context, WrongFile


def download(context: Context, suite_url: str, release: str, name: str, setting: str) -> Path:
    """Return the very file that `release` lists under `name`, though a newer one has that name."""
    where = f"Debian {posixpath.basename(urlsplit(suite_url).path)} on {urls.origin(suite_url)}"
    listed = re.search(rf"(?m)^ ([0-9a-f]{{64}}) +\d+ {re.escape(name)}\r?$", release)
    if not listed:
        raise GussetError(f"{where} has no {name}. Check {setting}.")
    sha256 = listed[1]

    def fetch(path: str) -> Path:
        return context.blob(name, sha256, lambda: urls.join(suite_url, path), setting=setting)

    if re.search(r"(?m)^Acquire-By-Hash: yes\r?$", release):
        # Some mirrors copy Debian's release file, but not the directories that it promises.
        with suppress(GussetError):
            return fetch(f"{posixpath.dirname(name)}/by-hash/SHA256/{sha256}")
    try:
        return fetch(name)
    except WrongFile:
        raise GussetError(
            f"{name} of {where} is not the one that its release file lists, and was discarded.\n"
            f"The mirror may be in the middle of an update: try again later, or change {setting}."
        ) from None
