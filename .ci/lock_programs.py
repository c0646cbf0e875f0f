"""Pins the newest of the programs that come with Gusset. Run it with src/python on PYTHONPATH."""

from pathlib import Path

from gusset.debian import releases
from gusset.files import write_atomically
from gusset.launcher.install import outside_pants
from gusset.model import sandboxes, toolchains
from gusset.model.bases import DebianPackage
from gusset.model.platforms import AMD64, ARM64
from gusset.model.stacks import lockfile, own_locks
from gusset.stacks.conda import solve_program

context, valkey, builds = outside_pants(), own_locks.LOCKS["valkey"], own_locks.LOCKS["build-tools"]
server = solve_program(context, valkey, "valkey-server")
tools = tuple(
    toolchains.Tool(name, "", solve_program(context, builds, name)) for name in toolchains.OWN_TOOLS
)
listing = releases.read_packages(context, sandboxes.lockable(), ARM64)
entry = next(entry for entry in listing if entry["Package"] == "bubblewrap")
bubblewrap = DebianPackage(*(entry[key] for key in ("Package", "Version", "Filename", "SHA256")))
home = Path(builds.lock_directory)
write_atomically(
    {
        Path(valkey.lock_directory, own_locks.PROGRAM_FILE): lockfile.render_json(valkey, server),
        home / toolchains.file_for(platform=AMD64): lockfile.render_json(builds, tools),
        home / own_locks.DEBIANS_BUBBLEWRAP: lockfile.render_json(builds, bubblewrap),
    }
)
