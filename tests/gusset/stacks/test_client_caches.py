import os
import resource
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from gusset.errors import GussetError
from gusset.files import walk
from gusset.store.layout import Store
from tests.support.locking import lock, stack
from tests.support.stores import context_for
from tests.support.wheels import wheel


def lock_and_exit(store, sandbox, url, largest_file, client):
    os.chdir(sandbox)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(largest_file), int(largest_file)))
    # So that uv, too, gets an error from a write and not a signal.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGXFSZ])
    # The old lock has Python 3.12, so only another one is asked of the channel.
    spec = replace(stack("app"), python={"uv": "3.12", "rattler": "3.11"}[client])
    try:
        lock(context_for(Store(Path(store)), url, conda_channel_option=url), spec)
    except GussetError as error:
        print(error, flush=True)
    os._exit(0)


def start(store, directory, url, client, largest_file=-1):
    for name in ("sandbox", "tmp"):
        (directory / name).mkdir()
    return subprocess.Popen(
        [
            sys.executable,
            __file__,
            store.root,
            directory / "sandbox",
            url,
            str(largest_file),
            client,
        ],
        env={**os.environ, "TMPDIR": str(directory / "tmp")},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


@pytest.mark.parametrize("client", ["uv", "rattler"])
def test_a_killed_lock_leaves_its_caches_in_the_sandbox_alone(serve, store, tmp_path, client):
    index = serve(wheel("app", requires=["lib"]), wheel("lib"), prefix="/CANARY")
    asked, killed = threading.Event(), threading.Event()

    def stall(path):
        if path.endswith("/lib/") or "repodata" in path:
            asked.set()
            killed.wait(30)

    index.before_reply = stall
    process = start(store, tmp_path, index.url, client)
    assert asked.wait(30)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    killed.set()
    assert list((tmp_path / "sandbox").glob("client-cache-*"))
    assert not list((tmp_path / "tmp").iterdir()) and not list(store.root.glob("tmp/*"))
    files = (path for path in walk(store.root) if not path.is_symlink())
    assert not any(b"CANARY" in path.read_bytes() for path in files)


@pytest.mark.parametrize("client", ["uv", "rattler"])
def test_a_full_disk_is_not_blamed_on_the_network(serve, store, tmp_path, client):
    index = serve(*(wheel("app", f"1.{minor}") for minor in range(200)))
    for directory in ("linux-64", "noarch"):
        index.files[f"/simple/{directory}/repodata.json"] = b"{}".ljust(1_000_000)
    output, _ = start(store, tmp_path, index.url, client, 10_000).communicate()
    assert "The disk is full" in output and "local_execution_root_dir" in output, output


if __name__ == "__main__":
    lock_and_exit(*sys.argv[1:])
