"""Keeping images' records of their layers in the remote cache, for machines that have no image.

Pants caches only processes. So a record is the output of one that fails, unless this run's build
has left the record in the handoff. It runs before the build to ask, and after it to tell.
"""

from __future__ import annotations

from collections.abc import Iterable

from pants.engine.fs import Digest
from pants.engine.process import Process
from pants.util.logging import LogLevel

from gusset.backend import engine, processes
from gusset.model import codec
from gusset.model.images.image import LAYER_RECORDS, ImageRequest
from gusset.model.references import Reference

_FILE = "records.json"
_COPY = f'{processes.FIND_HANDOFF}; command -p cp "$run/{LAYER_RECORDS}/$0" {_FILE}'


def keys_of(image: ImageRequest, destination: Reference) -> tuple[str, ...]:
    """Make cache keys: one for the image without its code, then one for each of its parts.

    After a bump the first key misses, and those of the parts that it kept still hit.
    """
    common = (destination.name, image.builder_digest, image.max_layer_size, image.compression)
    added = [(stage.system_packages, stage.downloads) for stage in image.stages]
    parts = [
        codec.digest(common, image.compiler.compiler_key, variant.base, part)
        for variant in image.variants
        for part in (added, *(pin.key for pin in variant.environments[-1].packages))
    ]
    stacks = [[stack.key for stack in variant.environments] for variant in image.variants]
    return (codec.digest(parts, stacks), *parts)


def _process(key: str) -> Process:
    return Process(
        ("/bin/sh", "-c", _COPY, key),
        description="Look for the record of an image's layers",
        level=LogLevel.DEBUG,
        append_only_caches=processes.CACHES,
        output_files=[_FILE],
        remote_cache_speculation_delay_millis=processes.REMOTE_CACHE_PATIENCE_MILLIS,
    )


async def _cached_records(keys: Iterable[str]) -> set[Digest]:
    results = await engine.execute_all(map(_process, keys))
    return {result.output_digest for result in results if not result.exit_code}


async def recall(keys: tuple[str, ...]) -> Digest:
    """Return the cached records, as inputs for the process that builds."""
    placed = []
    for digest in await _cached_records(keys[:1]) or await _cached_records(keys[1:]):
        placed.append(
            await engine.prefixed(digest, f".gusset/{LAYER_RECORDS}/{digest.fingerprint}")
        )
    return await engine.merged(*placed)


async def remember(keys: tuple[str, ...]) -> None:
    await engine.execute_all(processes.again(_process(key)) for key in keys)
