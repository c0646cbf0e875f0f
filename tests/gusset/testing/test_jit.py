import subprocess
import sys
from dataclasses import replace

from gusset.execution import jit
from gusset.model import codec
from tests.support.stores import environment

BUILD_AND_HANG = f"""
import pathlib, sys, time
from gusset.model import codec
from gusset.store.layout import Store
from gusset.model.stacks.pins import Environment
from {jit.__name__} import claim_extensions_directory as claim
directory = claim(Store(pathlib.Path(sys.argv[1])), codec.loads(Environment, sys.argv[2]))
(directory / "op").mkdir(exist_ok=True)
(directory / "op/lock").open("x")
(directory / "op/op.o").touch()
print(directory, flush=True)
time.sleep(600)
"""


def test_extensions_are_kept_apart_and_a_killed_build_blocks_nobody(store):
    def start(pins):
        command = [sys.executable, "-c", BUILD_AND_HANG, store.root, codec.dumps(pins)]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        return process, process.stdout.readline().strip()

    pins = environment()
    started = [start(pins), start(pins), start(replace(pins, stack="3rdparty:other"))]
    assert len({directory for _, directory in started if directory}) == 3
    for process, _ in started:
        process.kill()
        process.wait()
    directory = jit.claim_extensions_directory(store, pins)
    assert str(directory) == started[0][1]
    assert [path.name for path in (directory / "op").iterdir()] == ["op.o"]
