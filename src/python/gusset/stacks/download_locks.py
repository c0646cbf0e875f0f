"""Pinning a `huggingface_repo` or a `remote_file`."""

import re
from fnmatch import fnmatchcase

from gusset.errors import GussetError, choices
from gusset.files import contained, size_text
from gusset.model import limits
from gusset.model.locking import Policy
from gusset.model.stacks import lockfile
from gusset.model.stacks.download_locks import (
    PINS_FILE,
    DownloadPins,
    HubRepo,
    PinnedFile,
    RemoteFile,
)
from gusset.stacks.lock_updates import GeneratedLock, previous, report_changes
from gusset.store.context import Context
from gusset.store.hub import Hub


def generate(
    context: Context, owner: HubRepo | RemoteFile, old: lockfile.Lock, policy: Policy
) -> GeneratedLock:
    before = previous(policy, old.json, PINS_FILE, DownloadPins)
    if before and old.is_fresh(PINS_FILE) and policy.keeps(owner.name):
        after = before
    elif isinstance(owner, HubRepo):
        after = _pin_repo(context, owner)
    else:
        sha256 = context.hash_at(lambda: owner.url, owner.name, f"{owner.address}'s `url`")
        after = DownloadPins((PinnedFile("", sha256, context.store.blob(sha256).stat().st_size),))
    title = f"{owner.address} ({size_text(sum(file.size for file in after.files))})"
    report = report_changes(title, _versions(before), _versions(after))
    files = {PINS_FILE: lockfile.render_json(owner, after)}
    return GeneratedLock(files, report, frozenset([owner.name]))


def _pin_repo(context: Context, owner: HubRepo) -> DownloadPins:
    hub = Hub(context, owner.address, owner.repo, owner.repo_type)
    commit, listed = hub.listing(owner.revision)
    paths = [contained(path, owner.repo) for path, _, _ in listed]
    wanted: set[str] = set()
    for pattern in owner.files:
        glob = pattern.removeprefix("!") + "*" * pattern.endswith("/")
        if not (matches := {path for path in paths if fnmatchcase(path, glob)}):
            raise GussetError(
                f"{owner.address}: `files` has {pattern!r}, which matches nothing in {owner.repo}. "
                f"{choices(glob, paths)}"
            )
        wanted = wanted - matches if pattern.startswith("!") else wanted | matches
    if not wanted:
        raise GussetError(f"{owner.address}: `files` leaves no file of {owner.repo}. Add one.")
    limits.HUB_FILES.check(len(wanted), owner.address, "Choose fewer with `files`.")
    hashes = {path: sha256 for path, sha256, _ in listed if path in wanted}
    # A gated repository shows no hashes without a token. Asking for a file then says so.
    if unknown := [path for path in hashes if not re.fullmatch("[0-9a-f]{64}", hashes[path])]:
        hashes.update(hub.fetch(commit, unknown))
    files = (PinnedFile(path, hashes[path], size) for path, _, size in listed if path in wanted)
    return DownloadPins(tuple(sorted(files, key=lambda file: file.path)), commit)


def _versions(pins: DownloadPins | None) -> dict[str, str]:
    if not pins:
        return {}
    files = {file.path or "sha256": file.sha256[:12] for file in pins.files}
    return files | ({"(commit)": pins.commit[:12]} if pins.commit else {})
