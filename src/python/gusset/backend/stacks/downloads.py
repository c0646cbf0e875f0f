"""The pins of the models and large files that some code depends on."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterable
from dataclasses import replace

from pants.engine.target import Target

from gusset.backend import engine
from gusset.backend.stacks.locks import read_lock
from gusset.backend.targets.downloads import HuggingFaceRepo, RemoteFileTarget
from gusset.errors import GussetError
from gusset.files import contained
from gusset.inference.paths import ancestors
from gusset.model.stacks.download_locks import PINS_FILE, DownloadPins
from gusset.model.stacks.downloads import Download, Snapshot


async def _pinned(target: HuggingFaceRepo | RemoteFileTarget) -> Download:
    lock, _ = await read_lock(target.spec())
    pins, address = lock.json(PINS_FILE, DownloadPins), target.address.spec
    hashes = [pins.commit or "0", *(file.sha256 for file in pins.files)]
    if not (pins.files and all(re.fullmatch("[0-9a-f]+", value) for value in hashes)):
        raise lock.unusable(PINS_FILE, "is damaged: it lacks a hash")
    if isinstance(target, RemoteFileTarget):
        places = map(glob.escape, filter(None, (target.path, *ancestors(target.path))))
        found = await engine.globbed([*places, f"{glob.escape(target.path)}/*"])
        if taken := (await engine.snapshot(found)).files:
            raise GussetError(
                f"{address} goes to {target.path}, but the repository has {taken[0]}. Choose "
                "another `filename`, or delete that file or have git ignore it."
            )
        return Download(address, ((target.path, pins.files[0].sha256),), url=target.spec().url)
    repo = target.spec()
    files = tuple((contained(file.path, repo.lock_directory), file.sha256) for file in pins.files)
    refs = () if repo.revision == pins.commit else (repo.revision,)
    return Download(address, files, Snapshot(repo.repo, repo.repo_type, pins.commit, refs))


async def downloads_of(closure: Iterable[Target]) -> tuple[Download, ...]:
    wanted = (dep for dep in closure if isinstance(dep, (HuggingFaceRepo, RemoteFileTarget)))
    downloads = []
    for target in sorted(wanted, key=lambda target: target.address):
        downloads.append(await _pinned(target))
    downloads = [_with_main(download, downloads) for download in downloads]
    seen: dict[str, tuple[str, str]] = {}
    for download in downloads:
        for path, content in (*download.placed(), *download.refs()):
            other, theirs = seen.setdefault(path, (download.address, content))
            if theirs != content:
                raise GussetError(
                    f"{other} and {download.address} pin different contents for one name, {path}.\n"
                    "Depend on one of them, or lock both again together."
                )
    return tuple(downloads)


def _with_main(download: Download, downloads: Iterable[Download]) -> Download:
    """Let code that names no revision find a repository that is pinned to just one commit."""
    if not (own := download.snapshot):
        return download
    snapshots = filter(None, (download.snapshot for download in downloads))
    if any(other.repo == own.repo and other.commit != own.commit for other in snapshots):
        return download
    return replace(download, snapshot=replace(own, refs=tuple(sorted({*own.refs, "main"}))))
