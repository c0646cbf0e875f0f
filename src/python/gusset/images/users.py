"""The users that an image adds, and the directories that they may write to."""

import stat
from collections.abc import Iterator

from gusset.errors import GussetError, choices
from gusset.images.bases.base_files import BaseFiles
from gusset.layers.layer import Entry
from gusset.model.images.image import ImageRequest


def accounts(request: ImageRequest, files: BaseFiles) -> list[list[str]]:
    """List the rows of the image's /etc/passwd."""
    rows = _rows(files, "etc/passwd")
    for name, (uid, gid) in _added(request).items():
        if taken := next((row for row in rows if name == row[0] or [uid] == row[2:3]), None):
            raise GussetError(
                f"{request.address}: `users` adds {name} as {uid}, but the image has the user "
                f"{taken[0]} as {taken[2]} already. Choose another name or number."
            )
        shell = "/bin/bash" if files.has("bin/bash") else "/bin/sh"
        # With * and not x, nothing looks for the account in /etc/shadow.
        rows.append([name, "*", uid, gid, "", f"/home/{name}", shell])
    return rows


def has_extra_file(request: ImageRequest, file: str) -> bool:
    return any(path == file for stage in request.stages for path, _ in stage.files)


def entries(request: ImageRequest, files: BaseFiles) -> Iterator[Entry]:
    rows, groups = accounts(request, files), _rows(files, "etc/group")
    for name, (uid, gid) in _added(request).items():
        if has_extra_file(request, "/etc/passwd"):
            raise GussetError(
                f"{request.address}: both `users` and `extra_files` write /etc/passwd. Keep one."
            )
        if not any([gid] == row[2:3] for row in groups):
            is_taken = any(name == row[0] for row in groups)
            groups.append([f"{name}-{gid}" if is_taken else name, "*", gid, ""])
        yield Entry.directory(files.real_path(f"home/{name}"), 0o755, (int(uid), int(gid)))
    if _added(request):
        for path, table in (("etc/passwd", rows), ("etc/group", groups)):
            yield Entry(path, "".join(f"{':'.join(row)}\n" for row in table).encode())

    name, _, group = request.user.partition(":")
    uid, gid = next((row[2:4] for row in rows if name in (row[0], *row[2:3])), (name, "0"))
    gid = next((row[2] for row in groups if row[0] == group), group or gid)
    if group and not gid.isdecimal() and not has_extra_file(request, "/etc/group"):
        raise GussetError(
            f"{request.address}: its base has no group {group!r}. Give it as a number. "
            f"{choices(group, (row[0] for row in groups))}"
        )
    for path in (path for stage in request.stages for path in stage.settings.writable):
        if files.directories.get(files.real_path(path), [0])[0] & stat.S_IWOTH:
            continue
        if uid.isdecimal() and gid.isdecimal():
            yield Entry.directory(files.real_path(path), 0o755, (int(uid), int(gid)))
        else:  # The user is chosen when the container starts.
            yield Entry.directory(files.real_path(path), 0o1777)


def _added(request: ImageRequest) -> dict[str, tuple[str, str]]:
    users = dict(pair for stage in request.stages for pair in stage.settings.users)
    return {name: (ids.partition(":")[0], ids.rpartition(":")[2]) for name, ids in users.items()}


def _rows(files: BaseFiles, path: str) -> list[list[str]]:
    return [line.split(":") for line in files.text(path).splitlines()]
