"""Pushing a layout: blobs, then manifests by digest, and only then tags.

So whenever a push stops, every tag still names a whole image, with all its platforms.
"""

from __future__ import annotations

import json
import threading
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from gusset import codec
from gusset.errors import GussetError
from gusset.images import oci, tags
from gusset.images.layouts import Layout
from gusset.images.registry.repository import DamagedBlob, Repository
from gusset.images.registry.spec import PushRequest
from gusset.store import parallel
from gusset.store.fetch import Fetcher
from gusset.store.files import remove, write_atomically
from gusset.store.layout import Store
from gusset.store.progress import Progress, size_text

_UPLOADS = 5  # As many at once as Docker sends.
_REMEMBERED = 5000
_SECONDS_BETWEEN_REPORTS = 5


def push(fetcher: Fetcher, request: PushRequest) -> str:
    """Returns the digest that the tags now name."""
    layout = Layout(Path(request.layout))
    if layout.root.digest != request.digest:
        raise GussetError(f"Another run has rewritten {request.layout}. Publish again.")
    manifests = layout.manifests
    in_docker_format = {}
    if request.docker_format or request.platform_tags:
        in_docker_format = {
            platform: oci.as_docker(manifest, request.address)
            for platform, manifest in manifests.items()
        }
    root = layout.root
    if request.docker_format:
        manifests, root = in_docker_format, oci.root_of(in_docker_format)
    tagged = {
        tags.checked(tags.for_platform(tag, platform), request.address): manifest
        for tag in (request.tags if request.platform_tags else ())
        for platform, manifest in in_docker_format.items()
    } | dict.fromkeys(request.tags, root)

    repository = Repository(fetcher, request.destination, push=True)
    _push_blobs(fetcher, repository, layout, request)
    # By digest first, so that a registry which refuses one of them does so before any tag moves.
    for document in dict.fromkeys([*manifests.values(), *tagged.values(), root]):
        repository.put_manifest(document)
    for tag, document in tagged.items():
        repository.put_manifest(document, tag)
    return root.digest


def _push_blobs(
    fetcher: Fetcher, repository: Repository, layout: Layout, request: PushRequest
) -> None:
    destination = request.destination
    sizes = {
        descriptor["digest"]: descriptor["size"]
        for manifest in layout.manifests.values()
        for descriptor in oci.blobs_of(manifest)
    }
    places = _Places(fetcher.store, destination.registry)
    known = places.read()
    relatives = [
        each.repository for each in request.relatives if each.registry == destination.registry
    ]
    meter = _Meter(fetcher.progress, repository.name)
    slots = threading.BoundedSemaphore(_UPLOADS)
    failed = threading.Event()

    def send(digest: str) -> str:
        sources = dict.fromkeys([known.get(digest, ""), *relatives])
        others = [name for name in sources if name not in ("", destination.repository)]
        with slots:
            if failed.is_set():
                return ""
            try:
                outcome = repository.put_blob(digest, layout.blob(digest), others, meter.sent)
            except BaseException:
                failed.set()
                raise
        if outcome == "pushed":
            fetcher.progress.say(f"  {size_text(sizes[digest]):>9}  pushed  {digest[:19]}")
        return outcome

    *larger, smallest = sorted(sizes, key=sizes.__getitem__, reverse=True)
    digests = [smallest, *larger]
    try:
        # One goes alone, since a wrong password on several connections can lock an account.
        outcomes = [send(smallest), *parallel.each(send, larger)]
    except DamagedBlob as error:
        raise _discarded(fetcher.store, layout, str(error)) from None
    places.remember(digests, destination.repository)
    counts, total = Counter(outcomes), Counter[str]()
    for digest, outcome in zip(digests, outcomes):
        total[outcome] += sizes[digest]
    parts = (
        f"{counts[each]} {each} ({size_text(total[each])})"
        for each in ("pushed", "mounted", "present")
    )
    fetcher.progress.say(f"Blobs of {repository.name}: {', '.join(parts)}")


def _discarded(store: Store, layout: Layout, digest: str) -> GussetError:
    remove(layout.blob(digest))
    store.discard(store.blob(oci.hex_of(digest)))
    return GussetError(
        f"The blob {digest} was corrupt on this machine, so no tag was moved. It has been deleted."
        "\nRun the command again to make it anew."
    )


class _Places:
    """For one registry, the repository that each blob was last pushed to. Only ever a hint."""

    def __init__(self, store: Store, registry: str) -> None:
        self._path = store.path("pushes", codec.digest(registry))

    def read(self) -> Mapping[str, str]:
        with suppress(FileNotFoundError, ValueError):
            return dict(json.loads(self._path.read_bytes()))
        return {}

    def remember(self, digests: Iterable[str], repository: str) -> None:
        new = dict.fromkeys(digests, repository)
        pairs = [*(pair for pair in self.read().items() if pair[0] not in new), *new.items()]
        write_atomically({self._path: json.dumps(pairs[-_REMEMBERED:]).encode()})


class _Meter:
    def __init__(self, progress: Progress, name: str) -> None:
        self._progress, self._name = progress, name
        self._lock = threading.Lock()
        self._count = 0
        self._started = self._reported = time.monotonic()

    def sent(self, count: int) -> None:
        with self._lock:
            self._count += count
            if (now := time.monotonic()) - self._reported >= _SECONDS_BETWEEN_REPORTS:
                self._reported = now
                rate = size_text(int(self._count / (now - self._started)))
                self._progress.say(f"Sent {size_text(self._count)} to {self._name}, at {rate}/s")
