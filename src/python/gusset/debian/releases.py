"""Reading a Debian release's signed lists of packages."""

import io
import lzma
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path

from pysequoia import Cert, verify

from gusset import urls
from gusset.debian import control, debs, indexes, mirror
from gusset.errors import GussetError
from gusset.model.bases import DebianBase, DebianPackage
from gusset.model.platforms import Platform
from gusset.store.context import Context
from gusset.urls import HttpError

_KEYRING = "usr/share/keyrings/debian-archive-keyring"
# Debian's archive, security and release keys for bullseye, bookworm and trixie. A release is also
# signed with the keys of the one before it.
_FINGERPRINTS = {
    "1F89983E0081FDE018F3CC9673A4F27B8DD47936",
    "AC530D520F2F3269F5E98313A48449044AAD5C5D",
    "A4285295FC7B1A81600062A9605C66F00D6C9793",
    "B8B80B5B623EAB6AD8775C45B7C5D7D6350947F8",
    "05AB90340C0C5E797F44A8C8254CF3B5AEC0A8F0",
    "4D64FEC119C2029067D6E791F8D2585B8783D481",
    "04B54C3CDCA79751B16BC6B5225629DF75B188BD",
    "5E04A1E3223A19A20706E20F9904613D4CCE68C6",
    "41587F7DB8C774BCCF131416762F67A0B2C39DE4",
}


def read_packages(
    context: Context, base: DebianBase, platform: Platform
) -> Iterator[dict[str, str]]:
    """List the packages of a base's suite, and then those of its updates."""
    archive = mirror.mirror_url(context.machine)
    main = _Suite(context, archive, base.suite, mirror.SETTING)
    keys = _trusted_keys(context, lambda: main.packages(main.signed.decode("latin-1"), platform))
    yield from main.packages(main.release(keys), platform)
    if not base.takes_updates:
        return
    for url, suffix, setting in (
        (archive, "updates", mirror.SETTING),
        (mirror.security_url(context.machine), "security", mirror.SECURITY_SETTING),
    ):
        try:
            suite = _Suite(context, url, f"{base.suite}-{suffix}", setting)
            yield from suite.packages(suite.release(keys), platform)
        except GussetError as error:
            raise GussetError(
                f"{error}\nIf this suite or mirror has no updates, as sid has none, give "
                f"{base.address} `security_updates=False`."
            ) from None


class _Suite:
    def __init__(self, context: Context, archive: str, name: str, setting: str) -> None:
        self._context, self._name, self._setting = context, name, setting
        self._url = urls.join(archive, f"dists/{name}")
        try:
            self.signed = context.client.page(urls.join(self._url, "InRelease")).body
        except HttpError as error:
            raise GussetError(
                f"Could not read Debian {name} from {error}.\n"
                f"Check `suite`, the network, and {setting}."
            ) from None

    def release(self, keys: list[Cert] | None) -> str:
        """Check the release file's signature and date, since mirrors often use plain HTTP."""
        try:
            text = self.signed if keys is None else verify(self.signed, lambda _: keys).bytes
        except RuntimeError:
            raise GussetError(
                f"The list of Debian {self._name} on {urls.origin(self._url)} is not signed by a "
                f"key that Gusset trusts.\nCheck {self._setting}. If the mirror signs with its own "
                'key, set [gusset].debian_keyring to the file of that key, or to "none".'
            ) from None
        release = (text or b"").decode(errors="replace")
        until = re.search(r"(?m)^Valid-Until: (.+)$", release)
        is_expired = until and parsedate_to_datetime(until[1]) < datetime.now(UTC)
        if until and is_expired and keys is not None and mirror.apt_checks_expiry():
            raise GussetError(
                f"The list of Debian {self._name} on {urls.origin(self._url)} expired on "
                f"{until[1]}, so it may lack updates.\nCheck this machine's clock, and "
                f"{self._setting}. For a mirror that is frozen on purpose, set apt's "
                'Acquire::Check-Valid-Until to false, or [gusset].debian_keyring to "none".'
            )
        return release

    def packages(self, release: str, platform: Platform) -> Iterator[dict[str, str]]:
        name = f"main/binary-{platform.architecture}/Packages.xz"
        path = indexes.download(self._context, self._url, release, name, self._setting)
        with lzma.open(path) as stream:
            yield from control.paragraphs(io.TextIOWrapper(stream, "utf-8", errors="replace"))


def _trusted_keys(
    context: Context, unverified: Callable[[], Iterator[dict[str, str]]]
) -> list[Cert] | None:
    """Return the keys that may sign a release, or None if the check is turned off.

    Few hosts have Debian's keys, so they come from the mirror, and are known by their fingerprints.
    """
    chosen = context.machine.debian_keyring_option
    if chosen == "none":
        return None
    if chosen:
        try:
            return Cert.split_file(chosen)
        except (OSError, RuntimeError):
            raise GussetError(
                f"[gusset].debian_keyring names {chosen}, which is not a readable OpenPGP keyring."
            ) from None
    installed = Path(f"/{_KEYRING}.gpg")
    keys = Cert.split_file(str(installed)) if installed.is_file() else []
    for fields in unverified():
        if fields["Package"] == "debian-archive-keyring":
            pin = DebianPackage(*(fields[k] for k in ("Package", "Version", "Filename", "SHA256")))
            for entry in debs.entries(mirror.download(context, pin), pin.path):
                if entry.path.startswith(f"{_KEYRING}.") and entry.size:
                    offered = Cert.split_bytes(b"".join(entry.content()))
                    keys += [key for key in offered if key.fingerprint.upper() in _FINGERPRINTS]
            break
    return keys
