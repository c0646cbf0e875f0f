"""Gusset replaces its own files in a lock's directory, and no others."""

from gusset.files import read_directory, write_atomically
from gusset.model import bases, sandboxes, toolchains
from gusset.model.builds import requirements_file
from gusset.model.platforms import ARM64, MACOS, PLATFORMS
from gusset.model.stacks import download_locks, lockfile, own_locks, sources
from gusset.model.stacks.lock_directories import replace_locks
from tests.support.locking import stack

STACK = stack("toy")
BY_PLATFORM = (
    lockfile.packages_file,
    lockfile.interpreter_file,
    bases.debian_pins_file,
    bases.image_pin_file,
)
OWN = (
    *(name(platform) for name in BY_PLATFORM for platform in PLATFORMS.values()),
    *(sources.PINS_FILE, download_locks.PINS_FILE, sandboxes.BUBBLEWRAP_FILE),
    *(own_locks.PROGRAM_FILE, requirements_file("flash-attn"), "patches/jax/01-pull-1-head.patch"),
    *(requirements_file("flash-attn", ARM64), toolchains.file_for(platform=ARM64)),
    *(toolchains.file_for("flash-attn", ARM64), lockfile.packages_file(MACOS)),
)
FOREIGN = (
    *("NOTES.md", "notes.txt", "notes.json", ".gitattributes", "draft.tmp", "linux-amd64.txt.orig"),
    *("builds/notes.txt", "patches/mine.patch", "patches/jax/idea.patch", "old/linux-amd64.txt"),
)


def test_stale_files_go_and_the_users_stay(tmp_path):
    directory, foreign = tmp_path / STACK.lock_directory, dict.fromkeys(FOREIGN, b"mine")
    old = dict.fromkeys(OWN, lockfile.render_packages(STACK, ()))
    write_atomically({directory / name: content for name, content in (old | foreign).items()})
    new = {"linux-amd64.txt": b"new"}
    replace_locks(tmp_path, {STACK.lock_directory: new})
    assert read_directory(directory) == new | foreign


def test_a_lock_is_read_without_the_users_files(tmp_path):
    replace_locks(tmp_path, {STACK.lock_directory: {"linux-amd64.txt": b"pins"}})
    (tmp_path / STACK.lock_directory / "link").symlink_to("nowhere")
    assert lockfile.Lock.read(STACK, tmp_path).files == {"linux-amd64.txt": b"pins"}
