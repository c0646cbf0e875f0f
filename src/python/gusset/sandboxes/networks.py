"""One private network for several sandboxes, such as the nodes of a workload."""

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gusset.errors import GussetError
from gusset.sandboxes.bubblewrap import is_privileged


@contextmanager
def shared_network(bubblewrap: Path) -> Iterator[Callable[[], None]]:
    """Yield a function with which a child, before it starts its program, joins a new network."""
    kinds = ["net"] if is_privileged() else ["user", "net"]
    command = [str(bubblewrap), *(f"--unshare-{kind}" for kind in kinds), "--bind", "/", "/"]
    command += ["/bin/sh", "-c", "echo $$; read -r _"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={}) as holder:
        assert holder.stdout
        if not (pid := holder.stdout.readline().decode().strip()):
            raise GussetError("Could not make the sandbox's network. ./gusset doctor says why.")

        def join() -> None:
            for kind in kinds:
                os.setns(os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY))

        yield join
