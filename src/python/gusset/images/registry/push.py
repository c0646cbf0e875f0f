"""Pushing a layout: blobs, then manifests by digest, and only then tags.

So whenever a push stops, every tag still names a whole image, with all its platforms.
"""

import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from gusset.errors import GussetError
from gusset.files import remove, size_text, write_atomically
from gusset.images import oci
from gusset.images.layouts import Layout
from gusset.images.registry.repository import DamagedBlob, Repository
from gusset.layers.layer import Layer
from gusset.model import codec
from gusset.model.bases import PushRequest
from gusset.model.images import tags
from gusset.model.references import Reference
from gusset.store import parallel
from gusset.store.context import Context
from gusset.store.layout import Store
from gusset.store.progress import Progress

_UPLOADS = 5  # As many at once as Docker sends.
_REMEMBERED = 5000
_SECONDS_BETWEEN_REPORTS = 5


def push(context: Context, request: PushRequest) -> str:
    """Push the layout, and return the digest that the tags now name."""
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

    repository = Repository(context, request.destination, push=True)
    _push_blobs(context, repository, layout, request)
    # By digest first, so that a registry which refuses one of them does so before any tag moves.
    for document in dict.fromkeys([*manifests.values(), *tagged.values(), root]):
        repository.put_manifest(document)
    for tag, document in tagged.items():
        repository.put_manifest(document, tag)
    return root.digest


def _push_blobs(
    context: Context, repository: Repository, layout: Layout, request: PushRequest
) -> None:
    sizes = {
        descriptor["digest"]: descriptor["size"]
        for manifest in layout.manifests.values()
        for descriptor in oci.blobs_of(manifest)
    }
    history = _PushHistory(context.store, request.destination, request.relatives)
    meter = _UploadProgress(context.progress, repository.name)
    slots = threading.BoundedSemaphore(_UPLOADS)
    failed = threading.Event()

    def send(digest: str) -> str:
        others = history.sources_of(digest)
        with slots:
            if failed.is_set():
                return ""
            try:
                outcome = repository.put_blob(digest, layout.blob(digest), others, meter.sent)
            except BaseException:
                failed.set()
                raise
        if (early := _early_outcome(context, request.destination, digest)).exists():
            outcome = early.read_text() if outcome == "present" else outcome
        if outcome == "pushed":
            context.progress.say(f"  {size_text(sizes[digest]):>9}  pushed  {digest[:19]}")
        return outcome

    *larger, smallest = sorted(sizes, key=sizes.__getitem__, reverse=True)
    digests = [smallest, *larger]
    try:
        # One goes alone, since a wrong password on several connections can lock an account.
        outcomes = [send(smallest), *parallel.each(send, larger)]
    except DamagedBlob as error:
        raise _discard_blob(context.store, layout, str(error)) from None
    history.remember(digests)
    counts, total = Counter(outcomes), Counter[str]()
    for digest, outcome in zip(digests, outcomes):
        total[outcome] += sizes[digest]
    parts = (
        f"{counts[kind]} {kind} ({size_text(total[kind])})"
        for kind in ("pushed", "mounted", "present")
    )
    context.progress.say(f"Blobs of {repository.name}: {', '.join(parts)}")


@contextmanager
def pushing_early(
    context: Context,
    destination: Reference,
    answering: Callable[[], Repository | None],
    relatives: Iterable[Reference] = (),
) -> Iterator[Callable[[Layer], None]]:
    """Yield a function that starts to push a layer, while the block makes others.

    The first failure ends this quietly, since `push` will meet it too and say what is wrong.
    """
    history = _PushHistory(context.store, destination, relatives)
    failed = threading.Event()

    def send(layer: Layer) -> None:
        blob = context.store.blob(oci.hex_of(layer.digest))
        sources = history.sources_of(layer.digest)
        try:
            if failed.is_set() or not (repository := answering()):
                return
            outcome = repository.put_blob(layer.digest, blob, sources, lambda _: None)
            _early_outcome(context, destination, layer.digest).write_text(outcome)
        except (GussetError, DamagedBlob, OSError):
            failed.set()

    pool, started = ThreadPoolExecutor(_UPLOADS), set[str]()

    def start(layer: Layer) -> None:
        if layer.digest not in started:
            started.add(layer.digest)
            pool.submit(send, layer)

    try:
        yield start
        pool.shutdown()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _early_outcome(context: Context, destination: Reference, digest: str) -> Path:
    """Name the file by which a build tells the same run's push what it has sent already."""
    return Path(context.machine.handoff, f"pushed-{codec.digest(destination.name, digest)}")


def _discard_blob(store: Store, layout: Layout, digest: str) -> GussetError:
    remove(layout.blob(digest))
    store.discard(store.blob(oci.hex_of(digest)))
    return GussetError(
        f"The blob {digest} was corrupt on this machine, so no tag was moved. It has been deleted."
        "\nRun the command again to make it anew."
    )


class _PushHistory:
    """Remembers the repository that each blob last went to, as a hint for mounting it."""

    def __init__(
        self, store: Store, destination: Reference, relatives: Iterable[Reference]
    ) -> None:
        self._path = store.path("pushes", codec.digest(destination.registry))
        self._own = destination.repository
        self._relatives = [r.repository for r in relatives if r.registry == destination.registry]
        self._known = self._read()

    def sources_of(self, digest: str) -> list[str]:
        """List the registry's other repositories that may have a blob."""
        sources = dict.fromkeys([self._known.get(digest, ""), *self._relatives])
        return [name for name in sources if name not in ("", self._own)]

    def _read(self) -> Mapping[str, str]:
        with suppress(FileNotFoundError, ValueError):
            return dict(json.loads(self._path.read_bytes()))
        return {}

    def remember(self, digests: Iterable[str]) -> None:
        new = dict.fromkeys(digests, self._own)
        pairs = [*(pair for pair in self._read().items() if pair[0] not in new), *new.items()]
        write_atomically({self._path: json.dumps(pairs[-_REMEMBERED:]).encode()})


class _UploadProgress:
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
