"""Replacing several locks so that a kill leaves all of them old or all of them new.

No system call replaces files in several directories at once. So the whole change is first written
down as one file, and a process in a session of its own carries it out. Should that process die
too, as in a power cut, the next run finds the file and completes it.
"""

from __future__ import annotations

import base64
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from gusset.errors import GussetError, explained_os_errors
from gusset.stacks.lock_directories import Files, read_directory, replace_directories
from gusset.store.files import write_atomically

FORMAT = 1
_PLAN = "landing.json"
_START = f"import sys; sys.path.insert(0, sys.argv[1]); import {__name__} as it; it.main()"


def land(
    root: Path, notes: Path, old: Mapping[str, Files], new: Mapping[str, Files], claim: int
) -> None:
    """`old` and `new` are by directory. `claim` stays open until the change is whole."""
    for directory in new:
        if read_directory(root / directory) != old[directory]:
            raise GussetError(
                f"{directory} was edited while this ran, so no lock was written. Commit or undo "
                "the edit, and run the command again."
            )
    plan = {"format": FORMAT, "old": _encoded({d: old[d] for d in new}), "new": _encoded(new)}
    write_atomically({notes / f"{_PLAN}.draft": json.dumps(plan).encode()})
    packages = Path(__file__).parents[2]
    arguments = map(str, (packages, root, notes, os.getpid()))
    # Not `subprocess.run`, which would kill it at Ctrl-C.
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
    """Carry out the plan if there is one, and say whether there was."""
    path = notes / _PLAN
    if not path.exists():
        return False
    way_out = f"Delete {path}, and restore the locks with git checkout."
    try:
        plan = json.loads(path.read_bytes())
        if plan["format"] != FORMAT:
            raise ValueError(f"it has format {plan['format']}")
        old, new = _decoded(plan["old"]), _decoded(plan["new"])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise GussetError(f"An interrupted bump's plan is unreadable: {error}. {way_out}") from None
    for directory in new:
        for name, content in read_directory(root / directory).items():
            is_staged = name.endswith(".tmp")
            if not is_staged and content not in (
                old[directory].get(name),
                new[directory].get(name),
            ):
                raise GussetError(
                    f"A bump was interrupted, and {directory}/{name} has changed since. {way_out}"
                )
    replace_directories(root, new)
    path.unlink()
    return True


def main() -> None:
    root, notes = map(Path, sys.argv[2:4])
    try:
        with explained_os_errors():
            draft = notes / f"{_PLAN}.draft"
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            if os.getppid() == int(sys.argv[4]):  # A command that is already dead changes nothing.
                draft.replace(notes / _PLAN)
                complete(root, notes)
    except GussetError as error:
        sys.exit(str(error))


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
