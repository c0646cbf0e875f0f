"""Finding a Debian mirror, and reading its signed list of packages."""

from __future__ import annotations

import io
import lzma
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from gusset.errors import GussetError
from gusset.images.debian import control
from gusset.platforms import Platform
from gusset.store import urls
from gusset.store.fetch import Fetcher
from gusset.store.files import decode_text
from gusset.store.machine import Machine
from gusset.store.urls import HttpError

SETTING = "[gusset].debian_mirror (or the machine's apt sources)"

_APT = Path("/etc/apt")
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_DISABLED = ("no", "false", "off", "without", "disable", "0")

_Source = tuple[str, list[str], list[str]]  # URL, suites, components


def mirror_url(machine: Machine, suite: str, apt: Path = _APT) -> str:
    if machine.debian_mirror_option:
        return machine.debian_mirror_option
    sources = [source for source in _apt_sources(apt) if "main" in source[2]]
    archives = [source for source in sources if source[0].rstrip("/").endswith("/debian")]
    # Vendors' repositories also call their suites by Debian's names, so the archive comes first.
    for url, suites, _ in archives + sources:
        if suite in suites:
            return url
    if archives:
        return archives[0][0]
    raise GussetError(
        f"No Debian mirror is known: this machine's apt sources have none for {suite}.\n"
        "Set debian_mirror under [gusset] in pants.toml, or PANTS_GUSSET_DEBIAN_MIRROR, to the URL "
        "of a mirror (the directory that holds dists/ and pool/)."
    )


def _apt_sources(apt: Path) -> Iterator[_Source]:
    for path in [*apt.glob("sources.list"), *sorted(apt.glob("sources.list.d/*"))]:
        if path.suffix == ".list":
            yield from _one_line_sources(_text(path))
        elif path.suffix == ".sources":
            yield from _deb822_sources(_text(path))


def _one_line_sources(text: str) -> Iterator[_Source]:
    for line in re.findall(r"(?m)^\s*deb[ \t]+(?:\[.*?\])?([^#\n]+)", text):
        words = [word.strip('"') for word in line.split()]
        yield from ((url, words[1:2], words[2:]) for url in _urls(words[:1]))


def _deb822_sources(text: str) -> Iterator[_Source]:
    for paragraph in control.paragraphs(text.splitlines()):
        fields = defaultdict(list, {k.lower(): v.split() for k, v in paragraph.items()})
        if "deb" in fields["types"] and "".join(fields["enabled"]).lower() not in _DISABLED:
            for url in _urls(fields["uris"]):
                yield url, fields["suites"], fields["components"]


def _urls(uris: Iterable[str]) -> Iterator[str]:
    """Debian's cloud images name a file that lists the mirrors."""
    for uri in uris:
        if uri.startswith("mirror+file:"):
            yield from re.findall(r"(?m)^https?://\S+", _text(Path(urlsplit(uri).path)))
        elif uri.startswith("http"):
            yield uri


def _text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes())
    except OSError:  # A dangling link, or a private source that only root may read.
        return ""


def read_packages(fetcher: Fetcher, suite: str, platform: Platform) -> Iterator[dict[str, str]]:
    base = urls.join(mirror_url(fetcher.machine, suite), f"dists/{suite}")
    try:
        release = _verified(fetcher, fetcher.client.page(urls.join(base, "InRelease")).body, suite)
    except HttpError as error:
        raise GussetError(
            f"Could not read Debian {suite} from {error}.\n"
            f"Check `suite`, the network, and {SETTING}."
        ) from None
    name = f"main/binary-{platform.architecture}/Packages.xz"
    listed = re.search(rf"^ ([0-9a-f]{{64}}) +\d+ {re.escape(name)}$", release, re.MULTILINE)
    if not listed:
        raise GussetError(f"Debian {suite} on {urls.origin(base)} has no {name}. Check {SETTING}.")
    path = fetcher.blob(name, listed[1], lambda: urls.join(base, name), setting=SETTING)
    with lzma.open(path) as stream:
        yield from control.paragraphs(io.TextIOWrapper(stream, "utf-8", errors="replace"))


def _verified(fetcher: Fetcher, signed: bytes, suite: str) -> str:
    """The text of a release file, once its signature is checked. Mirrors often speak plain HTTP."""
    keyring = fetcher.machine.debian_keyring_option or _KEYRING
    if keyring == "none":
        return signed.decode(errors="replace")
    gpgv = shutil.which("gpgv", path=fetcher.machine.environ.get("PATH"))
    if not gpgv or not Path(keyring).is_file():
        if fetcher.machine.debian_keyring_option:
            raise GussetError(f"[gusset].debian_keyring needs gpgv and the file {keyring}.")
        fetcher.progress.warn(
            f"The signature of Debian {suite} was not checked. Install gpgv and "
            "debian-archive-keyring, or use a mirror that you trust over HTTPS."
        )
        return signed.decode(errors="replace")
    result = subprocess.run(
        [gpgv, "--status-fd=2", f"--keyring={keyring}", "--output=-", "-"],
        input=signed,
        capture_output=True,
    )
    # Debian signs with several keys. Like apt, accept one good signature and no bad one.
    if b"[GNUPG:] GOODSIG" not in result.stderr or b"[GNUPG:] BADSIG" in result.stderr:
        raise GussetError(
            f"The mirror's list of Debian {suite} is not signed by a key in {keyring}.\n"
            'Update that keyring, or set [gusset].debian_keyring to another, or to "none".'
        )
    return result.stdout.decode(errors="replace")
