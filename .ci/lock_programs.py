"""Pins the newest of the programs that come with Gusset. Run it with src/python on PYTHONPATH."""

from pathlib import Path

from gusset.files import write_atomically
from gusset.launcher.install import outside_pants
from gusset.model import toolchains
from gusset.model.stacks import lockfile, own_locks
from gusset.stacks.conda import solve_program

context, valkey, builds = outside_pants(), own_locks.LOCKS["valkey"], own_locks.LOCKS["build-tools"]
server = solve_program(context, valkey, "valkey-server")
tools = tuple(
    toolchains.Tool(name, "", solve_program(context, builds, name))
    for name in ("ccache", "cmake", "ninja", "sccache")
)
write_atomically(
    {
        Path(valkey.lock_directory, own_locks.PROGRAM_FILE): lockfile.render_json(valkey, server),
        Path(builds.lock_directory, toolchains.FILE): lockfile.render_json(builds, tools),
    }
)
