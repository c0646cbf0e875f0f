"""Does one job on a store, as Gusset's processes do, and can be killed in the middle of it.

Usage: worker.py JOB STORE INDEX_URL REQUEST OUTPUT KILL_AT DELAY

It gets SIGKILL DELAY seconds after its KILL_AT-th use of a file, a socket or a process. It prints
its result and the number of such uses.
"""

import itertools
import os
import signal
import sys
import threading
from pathlib import Path

from gusset.errors import GussetError, explained_os_errors
from gusset.files import sha256_of, walk
from gusset.images.build import build
from gusset.images.layouts import Layout, write_layout
from gusset.images.registry.push import push
from gusset.model import codec
from gusset.model.bases import PushRequest
from gusset.model.images.image import ImageRequest
from gusset.model.references import Reference
from gusset.store import cleanup, parallel
from gusset.store.context import Context
from gusset.store.install.environments import ensure_environment
from gusset.store.layout import Store
from gusset.store.network.machine import Machine
from gusset.store.progress import Progress
from gusset.store.repairs import repairing

USES = ("open", "os.", "fcntl.", "socket.connect", "http.", "subprocess.")


def download(context, request, output):
    paths = parallel.each(context.package, request.variants[0].environments[0].packages)
    return codec.digest([sha256_of(path) for path in paths])


def install(context, request, output):
    venv = ensure_environment(context, request.variants[0].environments[0])
    return codec.digest([(str(p.relative_to(venv)), sha256_of(p)) for p in walk(venv / "lib")])


def package(context, request, output):
    images = build(context, request, output / "inputs").images
    return write_layout(context.store, images, "image", output / "image").root.digest


def publish(context, request, output):
    destination = Reference.parse(os.environ["DESTINATION"], "test")
    digest = Layout(output / "image").root.digest
    return push(context, PushRequest("image", str(output / "image"), digest, destination, ("t",)))


def collect(context, request, output):
    return cleanup.collect(context.store, 0).entries


def main(job, store, index_url, request, output, kill_at, delay):
    machine = Machine((("HOME", output), ("no_proxy", "*")), index_url)
    request, uses = codec.loads(ImageRequest, request), itertools.count(1)

    def die():
        os.killpg(0, signal.SIGKILL)

    def watch(event, _):
        if event.startswith(USES) and next(uses) == int(kill_at):
            threading.Timer(float(delay), die).start() if float(delay) else die()

    sys.addaudithook(watch)
    context = Context(Store(Path(store), Path(os.environ["NOTES"])), machine, Progress(len))
    try:
        with explained_os_errors():
            result = repairing(context, lambda: globals()[job](context, request, Path(output)))
    except GussetError as error:
        sys.exit(str(error))
    print(result, next(uses))


if __name__ == "__main__":
    main(*sys.argv[1:])
