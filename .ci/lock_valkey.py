"""Pins the newest Valkey for `./gusset cache serve`. Run it with src/python on PYTHONPATH."""

from pathlib import Path

from gusset.files import write_atomically
from gusset.launcher.install import outside_pants
from gusset.model.stacks import lockfile, own_locks
from gusset.stacks.conda import solve_program

owner = own_locks.LOCKS["valkey"]
pins = solve_program(outside_pants(), owner, "valkey-server")
path = Path(owner.lock_directory, own_locks.PROGRAM_FILE)
write_atomically({path: lockfile.render_json(owner, pins)})
