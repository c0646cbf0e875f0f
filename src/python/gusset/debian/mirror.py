"""Finding Debian's mirrors, and downloading pinned packages from them."""

import posixpath
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from packageurl.contrib.purl2url import get_download_url

from gusset import urls
from gusset.debian import control
from gusset.errors import GussetError
from gusset.files import decode_leniently
from gusset.model.bases import DebianPackage
from gusset.store.context import Context, MissingFile
from gusset.store.network.machine import Machine

SETTING = "[gusset].debian_mirror"
SECURITY_SETTING = "[gusset].debian_security_mirror"

_APT = Path("/etc/apt")
_APT_CONFIG = Path("/usr/bin/apt-config")
_DISABLED = ("no", "false", "off", "without", "disable", "0")
_RELEASES = ("buster", "bullseye", "bookworm", "trixie", "forky", "duke", "sid")
_SECURITY_POOL = "pool/updates/"


class _Source(NamedTuple):
    url: str
    suites: list[str]
    components: list[str]


def default_url() -> str:
    """Return the address of Debian's own archive."""
    return str(get_download_url("pkg:deb/debian/apt@1?arch=all")).partition("/pool/")[0]


def mirror_url(machine: Machine, apt: Path = _APT) -> str:
    if machine.debian_mirror_option:
        return machine.debian_mirror_option
    sources = list(_apt_sources(apt))
    # Vendors' repositories have Debian's suite names too, or a /debian, but no updates suite.
    found = _serving(sources, "-updates") + [
        url for url in _serving(sources, "") if url.rstrip("/").endswith("/debian")
    ]
    return found[0] if found else default_url()


def security_url(machine: Machine, apt: Path = _APT) -> str:
    if machine.debian_security_mirror_option:
        return machine.debian_security_mirror_option
    listed = _serving(_apt_sources(apt), "-security")
    if listed and not machine.debian_mirror_option:
        return listed[0]
    return f"{mirror_url(machine, apt).rstrip('/')}-security"


def apt_checks_expiry() -> bool:
    """Ask apt whether it refuses an expired list. Those who use a snapshot turn that off."""
    if not _APT_CONFIG.exists():
        return True
    command = [str(_APT_CONFIG), "shell", "CHECKS", "Acquire::Check-Valid-Until/b"]
    return b"false" not in subprocess.run(command, capture_output=True).stdout


def download(context: Context, package: DebianPackage) -> Path:
    """Return a pinned file, from the store, else its mirror, else the archive mirrors in turn."""
    machine, name = context.machine, posixpath.basename(package.path)
    locate, setting = mirror_url, SETTING
    if package.path.startswith(_SECURITY_POOL):
        locate, setting = security_url, SECURITY_SETTING

    def url(archive: str) -> str:
        return urls.join(archive or locate(machine), package.path)

    for archive in ("", *machine.debian_archives_option):
        named = "[gusset].debian_archives" if archive else setting
        with suppress(MissingFile):
            return context.blob(name, package.sha256, partial(url, archive), setting=named)
    raise GussetError(
        f"{urls.origin(locate(machine))} does not have {name}, which the base's lock pins. "
        "Debian's mirrors drop a file once it is superseded.\n"
        "To take today's versions, run ./pants generate-lockfiles for the base. To keep the pins, "
        f"add a mirror that keeps old files to [gusset].debian_archives. Or check {setting}."
    )


def _serving(sources: Iterable[_Source], suffix: str) -> list[str]:
    """List the sources that have the main component of a Debian release with this suffix."""
    suites = {release + suffix for release in _RELEASES}
    return [url for url, own, parts in sources if "main" in parts and suites.intersection(own)]


def _apt_sources(apt: Path) -> Iterator[_Source]:
    for path in [*apt.glob("sources.list"), *sorted(apt.glob("sources.list.d/*"))]:
        if path.suffix == ".list":
            yield from _one_line_sources(_text(path))
        elif path.suffix == ".sources":
            yield from _deb822_sources(_text(path))


def _one_line_sources(text: str) -> Iterator[_Source]:
    for line in re.findall(r"(?m)^\s*deb[ \t]+(?:\[.*?\])?([^#\n]+)", text):
        if words := [word.strip('"') for word in line.split()]:
            yield from (_Source(url, words[1:2], words[2:]) for url in _urls(words[0]))


def _deb822_sources(text: str) -> Iterator[_Source]:
    for paragraph in control.paragraphs(text.splitlines()):
        fields = defaultdict(list, {k.lower(): v.split() for k, v in paragraph.items()})
        if "deb" in fields["types"] and "".join(fields["enabled"]).lower() not in _DISABLED:
            for url in chain.from_iterable(map(_urls, fields["uris"])):
                yield _Source(url, fields["suites"], fields["components"])


def _urls(uri: str) -> list[str]:
    """List the HTTP mirrors that a URI stands for. Debian's cloud images name a file of them."""
    if uri.startswith("mirror+file:"):
        return re.findall(r"(?m)^https?://\S+", _text(Path(urlsplit(uri).path)))
    return [uri] if uri.startswith("http") else []


def _text(path: Path) -> str:
    try:
        return decode_leniently(path.read_bytes())
    except OSError:  # A dangling link, or a private source that only root may read.
        return ""
