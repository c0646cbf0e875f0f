"""The layers that hold an image's models and large files."""

from collections.abc import Iterator

from gusset.images.bases.prepared_base import PreparedBase
from gusset.images.cache import LayerCache
from gusset.layers.layer import Entry, Layer
from gusset.model.images.image import APP
from gusset.model.stacks.downloads import FILES, Download
from gusset.store import downloads, hashes

ROOT = "opt/huggingface"


def layers(cache: LayerCache, base: PreparedBase, download: Download) -> tuple[Layer, ...]:
    """Make one target's layers. Nothing is downloaded for those that the store has."""

    def place(path: str) -> str:
        return f"{ROOT}/{path}" if download.snapshot else APP + path.removeprefix(FILES)

    files = [(place(path), sha256) for path, sha256 in download.placed()]
    refs = [(place(path), commit) for path, commit in download.refs()]
    parents = [parent for path, _ in files[:1] for parent in base.files.parents(path)]

    def entries() -> Iterator[Entry]:
        downloads.fetch(cache.context, download)
        yield from parents
        yield from (Entry(path, commit.encode()) for path, commit in refs)
        for path, sha256 in files:
            yield Entry.of_file(path, hashes.checked(cache.context.store.blob(sha256)))

    title = download.snapshot.repo if download.snapshot else download.files[0][0]
    directories = [(parent.path, parent.mode, parent.owner) for parent in parents]
    inputs = ("download", files, refs, directories)
    return cache.remembered(inputs, lambda: cache.write(title, entries(), fits_any_file=True))
