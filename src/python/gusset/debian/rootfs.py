"""Installing Debian packages into a root file system in memory."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gusset.debian import debs, mirror
from gusset.debian.installer import Installer
from gusset.layers.layer import Entry
from gusset.model.bases import DebianPackage
from gusset.store import parallel
from gusset.store.context import Context

# One line for each package whose scripts did something that Gusset left out.
UNREPRODUCED = "usr/share/gusset/unreproduced.txt"

Batch = tuple[DebianPackage, ...]


@contextmanager
def installing(
    context: Context, batches: Sequence[Batch], suite: str = ""
) -> Iterator[tuple[dict[str, Entry], Installer]]:
    """Yield the files from before the last batch, and the installer. Only a `suite` sets up apt."""
    with context.store.scratch() as scratch:

        def unpack(pin: DebianPackage) -> debs.Unpacked:
            return debs.unpack(mirror.download(context, pin), pin.path, scratch / pin.name)

        installer = Installer()
        for batch in filter(None, batches):
            before = dict(installer.tree.entries)
            installer.install(parallel.each(unpack, batch))
            if suite:
                _finish(installer, suite)
        yield before, installer


def _finish(installer: Installer, suite: str) -> None:
    """Add what Debian's own container images have, so that a Dockerfile can build on this one."""
    tree = installer.tree
    archive, keyring = mirror.default_url(), "/usr/share/keyrings/debian-archive-keyring.gpg"
    sources = "\n".join(
        f"Types: deb\nURIs: {url}\nSuites: {suites}\nComponents: main\nSigned-By: {keyring}\n"
        for url, suites in (
            (archive, f"{suite} {suite}-updates"),
            (f"{archive}-security", f"{suite}-security"),
        )
    )
    skipped = sorted(installer.unreproduced.items())
    for path, text, mode in (
        ("etc/apt/sources.list.d/debian.sources", sources, 0o644),
        ("usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", 0o755),  # Start no services.
        (UNREPRODUCED, "".join(f"{name}: {', '.join(what)}\n" for name, what in skipped), 0o644),
    ):
        tree.make_directories(posixpath.dirname(path))
        tree.write(path, text, mode)
