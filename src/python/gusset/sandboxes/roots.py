"""The root file system of a sandbox: the packages of an image's base, as a directory."""

import tarfile
from pathlib import Path

from gusset.model import codec
from gusset.model.sandboxes import Sandbox
from gusset.sandboxes.bubblewrap import HOME, USER_ID, Bubblewrap
from gusset.sandboxes.probing import ensure_bubblewrap
from gusset.store.context import Context
from gusset.vendors.registry import DEVICE_VENDORS


def key_of(sandbox: Sandbox) -> str:
    return codec.digest(sandbox.builder, [pin.sha256 for pin in (*sandbox.base, *sandbox.added)])


def prepare(context: Context, sandbox: Sandbox, *, check: bool = True) -> Bubblewrap:
    """Install what a sandbox needs. Without `check`, a root is not searched for damage."""
    root = context.store.path("roots", key_of(sandbox))
    if check or not root.exists():
        context.store.ensure("roots", root.name, lambda path: _write(context, sandbox, path))
    return Bubblewrap(ensure_bubblewrap(context, sandbox.bubblewrap), root, sandbox.network)


def _write(context: Context, sandbox: Sandbox, root: Path) -> None:
    from gusset.debian import rootfs  # At the top, it would slow every test's start.

    count = len(sandbox.base) + len(sandbox.added)
    context.progress.say(f"Preparing a sandbox of {count} Debian packages")
    with rootfs.installing(context, [sandbox.base, sandbox.added]) as (_, installer):
        tree = installer.tree
        for name, row in (
            ("passwd", f"tester:*:{USER_ID}:{USER_ID}::{HOME}:/bin/bash"),
            ("group", f"tester:*:{USER_ID}:"),
        ):
            tree.write(f"etc/{name}", f"{tree.text(f'etc/{name}')}{row}\n")
        # Places to mount on.
        for name in ("etc/hosts", "etc/resolv.conf"):
            tree.write(name, "")
        for name in (name for vendor in DEVICE_VENDORS for name in vendor.driver_state):
            tree.make_directories(name)
        for name, entry in sorted(tree.entries.items()):
            path = root / name
            if entry.kind == tarfile.DIRTYPE:
                path.mkdir()
            elif entry.kind == tarfile.SYMTYPE:
                path.symlink_to(entry.target)
            else:
                with path.open("wb") as file:
                    file.writelines(entry.content())
                path.chmod(0o755 if entry.mode & 0o100 else 0o644)
