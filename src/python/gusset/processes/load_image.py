"""Builds an image, gives it to the container runtime, and prints its name there as JSON."""

from __future__ import annotations

from gusset import codec
from gusset.images import runtimes
from gusset.images.build import build
from gusset.images.containers import Loaded
from gusset.images.spec import ImageRequest
from gusset.store.fetch import Fetcher


def main(fetcher: Fetcher, text: str) -> int:
    request = codec.loads(ImageRequest, text)
    runtime = runtimes.find(fetcher.machine)
    name = runtimes.load(fetcher, runtime, build(fetcher, request), request.name)
    print(codec.dumps(Loaded(runtime, name)))
    return 0
