"""Replacing several locks so that a kill leaves all of them old or all of them new.

No system call replaces files in several directories at once. So the whole change is first written
down as one file, and a process in a session of its own carries it out. Should that process die
too, as in a power cut, the next run finds the file and completes it.
"""

import base64
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from gusset.errors import GussetError, exit_status
from gusset.files import Files, write_atomically
from gusset.model.stacks.lock_directories import read_lock_files, replace_locks

FORMAT = 1
_PENDING = "landing.json"
_DRAFT = f"{_PENDING}.draft"
_START = f"import sys; sys.path.insert(0, sys.argv[1]); import {__name__} as it; it.main()"


def commit(
    root: Path,
    notes: Path,
    old: Mapping[str, Files],
    new: Mapping[str, Files],
    claim: int,
    uv_locks: Mapping[str, tuple[bytes, bytes]] | None = None,
) -> None:
    """Replace locks, which are by directory, and each uv.lock, which has its old and new content.

    The writer keeps `claim` open until it is done.
    """
    others = {path: {"old": pair[0], "new": pair[1]} for path, pair in (uv_locks or {}).items()}
    edited = [directory for directory in new if read_lock_files(root / directory) != old[directory]]
    edited += (path for path in others if (root / path).read_bytes() != others[path]["old"])
    if edited:
        raise GussetError(
            f"{edited[0]} was edited while this ran, so no lock was written. Commit or undo the "
            "edit, and run the command again."
        )
    pending = {
        "format": FORMAT,
        "old": _encoded({d: old[d] for d in new}),
        "new": _encoded(new),
        "others": _encoded(others),
    }
    write_atomically({notes / _DRAFT: json.dumps(pending).encode()})
    arguments = map(str, (Path(__file__).parents[2], root, notes, os.getpid()))
    # `subprocess.run` would kill the writer at Ctrl-C.
    writer = subprocess.Popen(
        [sys.executable, "-IB", "-X", "utf8", "-c", _START, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        pass_fds=[claim],
    )
    complaint = writer.communicate()[1]
    if writer.returncode:
        raise GussetError(
            f"The new locks could not be written: {complaint.strip()}\n"
            "The next ./gusset bump writes them before anything else."
        )


def complete(root: Path, notes: Path) -> bool:
    """Carry out the pending transaction if there is one, and return whether there was."""
    path = notes / _PENDING
    if not path.exists():
        return False
    way_out = f"Delete {path}, and restore the locks with git checkout."
    try:
        pending = json.loads(path.read_bytes())
        if pending["format"] != FORMAT:
            raise ValueError(f"it has format {pending['format']}")
        old, new = _decoded(pending["old"]), _decoded(pending["new"])
        others = _decoded(pending.get("others", {}))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise GussetError(f"An interrupted bump's plan is unreadable: {error}. {way_out}") from None
    for directory in new:
        for name, content in read_lock_files(root / directory).items():
            expected = (old[directory].get(name), new[directory].get(name))
            if content not in expected and not name.endswith(".tmp"):  # Those were being written.
                raise GussetError(
                    f"A bump was interrupted, and {directory}/{name} has changed since. {way_out}"
                )
    for name in (
        name for name in others if (root / name).read_bytes() not in others[name].values()
    ):
        raise GussetError(f"A bump was interrupted, and {name} has changed since. {way_out}")
    write_atomically({root / name: contents["new"] for name, contents in others.items()})
    replace_locks(root, new)
    path.unlink()
    return True


def _write(root: Path, notes: Path, parent: int) -> None:
    with (notes / _DRAFT).open("rb") as file:
        os.fsync(file.fileno())
    if os.getppid() == parent:  # A command that is already dead changes nothing.
        (notes / _DRAFT).replace(notes / _PENDING)
        complete(root, notes)


def main() -> None:
    sys.exit(exit_status(lambda: _write(Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))))


def _encoded(directories: Mapping[str, Files]) -> dict[str, dict[str, str]]:
    return {
        directory: {name: base64.b64encode(content).decode() for name, content in files.items()}
        for directory, files in directories.items()
    }


def _decoded(directories: Mapping[str, Mapping[str, str]]) -> dict[str, Files]:
    return {
        directory: {name: base64.b64decode(text) for name, text in files.items()}
        for directory, files in directories.items()
    }
