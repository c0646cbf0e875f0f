"""The peer of an image: a Dockerfile with uv, built by BuildKit with its cache in the registry.

It is given Debian and Python ready-made, and compiles no bytecode. Gusset does both.
"""

from __future__ import annotations

import functools
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from uv import find_uv_bin

from harness import Checkout
from tests.support.engines import engine

# With --link, BuildKit adds the code's layer without fetching those below it.
TEXT = """\
FROM {registry}/python
RUN --mount=source=uv,target=/uv --mount=source=requirements.txt,target=/requirements.txt \\
    /uv pip install --no-cache --no-deps --no-index -f {wheels} -r /requirements.txt
COPY --link models /app/models
"""
# As a BuildKit outside Docker would, it keeps no copy, which would take every layer. With
# `push=true`, buildx would then have Docker push that copy too.
_ONLY_PUSH = "push=,store=false,unpack=false"


class _QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


class Dockerfile:
    def __init__(self, repo: Checkout, registry: str) -> None:
        self._repo, self._registry, self.context = repo, registry, repo.scratch / "context"
        shutil.copytree(repo.root / "src/python/models", self.context / "models")
        shutil.copy(find_uv_bin(), self.context / "uv")
        handler = functools.partial(_QuietFiles, directory=str(repo.scratch / "wheels"))
        files = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=files.serve_forever, daemon=True).start()
        wheels = f"http://127.0.0.1:{files.server_port}/"
        (self.context / "Dockerfile").write_text(TEXT.format(registry=registry, wheels=wheels))

    def build_and_push(self, tag: str, requirements: str) -> float:
        """Return the seconds that it takes on a new daemon, once that has started."""
        (self.context / "requirements.txt").write_text(requirements)
        cache = f"type=registry,ref={self._registry}/peer:cache"
        with engine("docker", containerd_store=True) as docker:
            return self._repo.run(
                *("docker-buildx", "build", "--network=host", "--provenance=false"),
                *(f"--cache-from={cache}", f"--cache-to={cache},mode=max"),
                f"--output=type=image,name={self._registry}/peer:{tag},{_ONLY_PUSH}",
                self.context,
                **docker.variables,
            )


@contextmanager
def new_node(repo: Checkout) -> Iterator[functools.partial[float]]:
    """Yield a function that times an image from `docker pull` to the end of `import jax`."""
    script = 'docker pull -q "$0" && docker run --rm --network=none "$0" python -c "import jax"'
    with engine("docker") as docker:
        yield functools.partial(repo.run, "sh", "-c", script, **docker.variables)
