import os
import subprocess
import sys
import threading

from gusset.model import codec
from gusset.store import cleanup, users
from gusset.store.install import environments
from gusset.store.layout import KINDS, Store
from tests.support.stores import environment, leftovers
from tests.support.wheels import wheel

# In other processes, because what a process has used stays until it exits.
USE = f"""
import pathlib, subprocess, sys
from gusset.model import codec
from gusset.model.stacks import pins
from gusset.store import context
from gusset.store import layout
from gusset.store.network import machine
from gusset.store import progress
from {environments.__name__} import ensure_environment
store = layout.Store(pathlib.Path(sys.argv[1]))
context = context.Context(store, machine.Machine((), sys.argv[2]), progress.Progress(len))
venv = ensure_environment(context, codec.loads(pins.Environment, sys.argv[3]))
with store.scratch():
    print("ready", flush=True)
    sys.stdin.read()
sys.exit(subprocess.call([venv / "bin/python", "-c", "import " + sys.argv[4]]))
"""


def use(store, index, toy):
    command = [sys.executable, "-c", USE, store.root, index.url, codec.dumps(environment(toy))]
    process = subprocess.Popen([*command, toy.name], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"ready\n"
    return process


def finish(process):
    process.communicate()
    return process.returncode


def padded(name):
    return wheel(name, files={f"{name}/__init__.py": "", f"{name}/data": os.urandom(1_000_000)})


def total(store):
    return sum(size for _, size in cleanup.sizes(store).values())


def test_the_least_recently_used_goes_first_and_shared_files_count_once(store, serve):
    old, new = padded("old"), padded("new")
    index = serve(old, new)
    for toy in (new, old, new):
        assert finish(use(store, index, toy)) == 0
    assert 4_000_000 < total(store) < 4_500_000  # Each is downloaded, and unpacked.
    done = cleanup.collect(store, 2_400_000)
    assert done.remaining == total(store) <= 2_400_000 and done.freed >= 2_000_000
    index.requests.clear()
    assert finish(use(store, index, new)) == 0 and not index.downloads()
    assert finish(use(store, index, old)) == 0 and index.downloads() == [old.filename]


def test_what_is_in_use_stays_and_what_the_killed_left_goes(store, serve):
    toy = padded("toy")
    index = serve(toy)
    killed, living = use(store, index, toy), use(store, index, toy)
    killed.kill()
    killed.wait()
    (store.root / f"tmp/own-bytecode-{0:064}").write_text("of a download")
    assert cleanup.collect(store, 0).remaining > 2_000_000
    assert len(leftovers(store)) == 1
    assert finish(living) == 0
    assert cleanup.collect(store, 0).remaining < 100_000
    assert not leftovers(store) and not list(store.root.glob("envs/*"))


def test_a_run_keeps_what_its_finished_processes_used(store, serve):
    before, during = padded("before"), padded("during")
    index = serve(before, during)
    finish(use(store, index, before))
    run = users.User(store.root)
    run.add(users.EVERYTHING)
    finish(use(store, index, during))
    assert 2_000_000 < cleanup.collect(store, 0).remaining < 2_400_000
    run.leave()
    assert cleanup.collect(store, 0).remaining < 100_000


def test_environments_are_whole_beside_a_constant_clean_up(store, serve):
    toys = [padded(f"toy{number}") for number in range(2)]
    index, done, deleted = serve(*toys), threading.Event(), []

    def collect():
        while not done.wait(0.01):
            deleted.append(cleanup.collect(store, 0).entries)

    thread = threading.Thread(target=collect)
    thread.start()
    try:
        assert [finish(use(store, index, toy)) for toy in toys * 3] == [0] * 6
    finally:
        done.set()
        thread.join()
    assert sum(deleted) >= 6


def test_a_runtime_that_was_started_lately_stays_with_what_it_links(tmp_path):
    root = tmp_path / "v1"
    recent, forgotten = "a" * 64, "b" * 64
    for name in (recent, forgotten):
        for directory in (f"runtimes/{name}", f"envs/{name}/bin", f"pythons/{name}/bin"):
            (root / directory).mkdir(parents=True)
        (root / f"pythons/{name}/bin/python").touch()
        (root / f"envs/{name}/bin/python").symlink_to(root / f"pythons/{name}/bin/python")
        (root / f"runtimes/{name}/pants").symlink_to(f"../../envs/{name}")
    os.utime(root / "runtimes" / forgotten, (0, 0))
    assert cleanup.collect(Store(root), 0).entries == 3
    assert (root / f"runtimes/{recent}/pants/bin/python").exists()


def test_only_what_gusset_names_is_counted_or_deleted(tmp_path):
    root, key = tmp_path / "v1", "a" * 64
    own = [f"blobs/{key}", f"jit/{key}-0/a", f"programs/valkey-{key}/a", f"tmp/envs-{key}/a"]
    own += [f"logs/toy-{key[:12]}-7.log", f"users/{key[:32]}", f"tmp/scratch-{key[:32]}-x/a"]
    foreign = ["notes.txt", "checkpoints/run/weights", f"checkpoints/{key}", f"blobs/{key}.bak"]
    foreign += ["tmp/scratch-pad/a", "tmp/scratch", "tmp/blobs-mine", "runtimes/a/b/bin/python"]
    for kind in (*KINDS, "tmp", "users"):
        foreign += [f"{kind}/notes.txt", f"{kind}/mine/bin/python"]
    for name in own + foreign:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("x")
    assert cleanup.collect(Store(root), 0).remaining == 0
    assert [name for name in own + foreign if (root / name).exists()] == foreign
