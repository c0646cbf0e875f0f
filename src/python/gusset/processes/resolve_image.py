"""Prints, as JSON, the digest that a reference has now for each of some platforms."""

from __future__ import annotations

from gusset import codec
from gusset.images.registry.pull import resolve
from gusset.images.registry.spec import ResolveRequest
from gusset.store.fetch import Fetcher


def main(fetcher: Fetcher, text: str) -> int:
    request = codec.loads(ResolveRequest, text)
    pins = resolve(fetcher, request.reference, request.platforms, request.origin)
    print(codec.dumps({platform: pin.digest for platform, pin in pins.items()}))
    return 0
