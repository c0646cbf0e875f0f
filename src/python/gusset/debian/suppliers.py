"""Finding the Debian packages that have what a sandbox lacked."""

import gzip
import posixpath
import re

from gusset.debian import contents
from gusset.model.codec import Pairs
from gusset.model.platforms import host_platform
from gusset.model.sandboxes import SuppliersRequest
from gusset.store.context import Context

# Packages' scripts make these links, so no list of contents has them.
_ALTERNATIVES = {
    "cc": "gcc",
    "c++": "g++",
    "convert": "imagemagick",
    "java": "default-jre-headless",
}


def find_suppliers(context: Context, request: SuppliersRequest) -> Pairs:
    found = {name: _ALTERNATIVES.get(posixpath.basename(name), "") for name in request.names}
    for architecture in (host_platform().architecture, "all"):
        if not (wanted := {name: _pattern(name) for name in found if not found[name]}):
            break
        any_name = re.compile("|".join(re.escape(posixpath.basename(name)) for name in wanted))
        with gzip.open(
            contents.index_of(context, request.suite, architecture), "rt", encoding="latin-1"
        ) as index:
            rows = [line.rsplit(maxsplit=1) for line in index if any_name.search(line)]
        for name, pattern in wanted.items():
            listed = (owners for path, owners in rows if pattern.fullmatch(path))
            packages = [posixpath.basename(each) for owners in listed for each in owners.split(",")]
            found[name] = min(packages, key=lambda each: (each != name, len(each)), default="")
    return tuple(item for item in found.items() if item[1])


def _pattern(name: str) -> re.Pattern[str]:
    if name.startswith("/"):
        return re.compile(f"(usr/)?{re.escape(name.removeprefix('/usr')[1:])}")
    library = rf"lib/([^/]+-linux-gnu/)?{re.escape(name)}(\.so\.[\d.]+)?"
    return re.compile(rf"(usr/)?(s?bin/{re.escape(name)}|{library})")
