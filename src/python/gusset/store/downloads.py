"""Fetching models and large files, and laying them out for the programs that read them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from gusset.errors import GussetError
from gusset.files import link_or_copy, remove
from gusset.model import codec
from gusset.model.stacks.downloads import FILES, Download
from gusset.store import hashes, integrity, parallel
from gusset.store.context import Context

MOUNTED = "/gusset/downloads"  # Where a sandbox has them.


def fetch(context: Context, download: Download) -> None:
    """Make sure that the store has a blob of each file."""
    if not (snapshot := download.snapshot):
        for path, sha256 in download.files:
            context.blob(path, sha256, lambda: download.url, setting=f"{download.address}'s `url`")
        return
    with context.store.locked(f"hub-{codec.digest(snapshot.repo, snapshot.commit)}"):
        pins = dict(download.files)
        if not (missing := [path for path in pins if not context.store.holds("blobs", pins[path])]):
            return
        from gusset.store.hub import Hub

        context.progress.say(f"Downloading {len(missing)} files of {snapshot.repo}")
        hub = Hub(context, download.address, snapshot.repo, snapshot.repo_type)
        for path, sha256 in hub.fetch(snapshot.commit, missing):
            if sha256 != pins[path]:
                raise GussetError(
                    f"Hash mismatch: {path} of {snapshot.repo} has sha256 {sha256}, but the lock "
                    f"of {download.address} pins {pins[path]}.\nCheck HF_ENDPOINT, and the copy in "
                    "your own Hugging Face cache if you have one."
                )
            hashes.note_good(context.store.blob(sha256))


def ensure_downloads(context: Context, downloads: Sequence[Download]) -> Path:
    """Return a directory of hard links, with all of these in their places."""

    def make(root: Path) -> None:
        parallel.each(partial(fetch, context), downloads)
        for path, sha256 in dict(pair for each in downloads for pair in each.placed()).items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            link_or_copy(hashes.checked(context.store.blob(sha256)), root / path)
        for path, commit in (pair for each in downloads for pair in each.refs()):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(commit)

    for _, sha256 in (pair for each in downloads for pair in each.files):
        context.store.blob(sha256)  # `gc` counts these as used too.
    places = [pair for each in downloads for pair in (*each.placed(), *each.refs())]
    return context.store.ensure("downloads", codec.digest(places), make)


class WatchedDownloads:
    """Notices that pinned files changed while in use. All who depend on one share it."""

    def __init__(self, context: Context, downloads: Sequence[Download]) -> None:
        self._context, self._downloads = context, downloads
        self.path = ensure_downloads(context, downloads)
        self._inode = self.path.stat().st_ino

    def mend(self) -> str | None:
        """Return a file that has changed, if one has, after fetching it again."""
        paths = (path for each in self._downloads for path, _ in each.placed())
        changed = next((path for path in paths if not integrity.is_intact(self.path / path)), None)
        if not changed and self.path.stat().st_ino == self._inode:
            return None
        self._context.store.forget_checks()
        ensure_downloads(self._context, self._downloads)
        return (changed or "a download").removeprefix(f"{FILES}/")


def link_files(downloads: Sequence[Download], root: Path, repository: Path) -> None:
    """Put each `remote_file` in its place in a copy of the repository."""
    for path, _ in (pair for each in downloads if not each.snapshot for pair in each.files):
        (repository / path).parent.mkdir(parents=True, exist_ok=True)
        remove(repository / path)
        (repository / path).symlink_to(root / FILES / path)
