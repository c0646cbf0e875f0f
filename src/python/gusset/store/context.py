"""What a process works with: the store, the machine's settings, and downloads by hash."""

import hashlib
import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from gusset import urls
from gusset.errors import GussetError
from gusset.model.stacks.pins import CondaPackage, Package
from gusset.store import hashes, parallel
from gusset.store.layout import Store
from gusset.store.network.machine import Machine
from gusset.store.progress import Progress
from gusset.urls import HttpError

# Most processes download nothing, so `http` and `index` are imported on first use.
if TYPE_CHECKING:
    from gusset.store.network.http import Client

_ONE_CLIENT = threading.Lock()
_WITHDRAWN = " If it was withdrawn, ./pants generate-lockfiles pins what has replaced it."


class MissingFile(GussetError):
    """A server answered that it does not have a pinned file."""


class WrongFile(GussetError):
    """A server sent a file whose hash is not the pinned one."""


def large_ones_first(packages: Iterable[Package]) -> list[Package]:
    """Sort compiled wheels first. Locks hold no sizes, but the large wheels are among those."""
    return sorted(packages, key=lambda package: package.filename.endswith("-any.whl"))


def _setting_for(package: Package) -> str:
    if package.url:
        return f"the address of {package.name} in its stack"
    if "#" in package.index:
        return f"the index {package.index}"
    if package.index:
        return f"the index {package.index!r} in [gusset].indexes"
    return "[gusset].index_url (or pip's index-url)"


@dataclass(frozen=True)
class Context:
    store: Store
    machine: Machine
    progress: Progress
    built: Path | None = None  # The wheels that Pants built, or fetched from its cache, for us.

    @property
    def client(self) -> "Client":
        """The HTTP client. Threads share it, since it remembers each index's password."""
        with _ONE_CLIENT:
            return self._client

    @cached_property
    def _client(self) -> "Client":
        from gusset.store.network.http import Client

        return Client(self.machine)

    def package(self, package: Package) -> Path:
        setting = _setting_for(package)
        return self.blob(
            package.filename, package.sha256, lambda: self.locate(package), setting=setting
        )

    def downloading(self, packages: Iterable[Package]) -> AbstractContextManager[None]:
        """Download packages in the background while the block runs."""
        return parallel.head_start(self.package, large_ones_first(packages))

    def conda_package(self, package: CondaPackage) -> Path:
        return self.blob(
            package.path,
            package.sha256,
            lambda: urls.join(self.machine.conda_channel, package.path),
            setting="[gusset].conda_channel (or conda's channel_alias)",
        )

    def blob(self, name: str, sha256: str, locate: Callable[[], str], *, setting: str) -> Path:
        """Return a blob. Only if it is missing is `locate` asked for a URL."""

        def download(path: Path) -> None:
            try:
                url = locate()
                found = self._save(url, path, name)
            except HttpError as error:
                raise (MissingFile if error.status == 404 else GussetError)(
                    f"Could not download {name} from {error}.\n"
                    f"Check the network, and that {setting} names a server that has this file."
                    + (_WITHDRAWN if error.status == 404 else "")
                ) from None
            if found != sha256:
                raise WrongFile(
                    f"Hash mismatch: {name} from {urls.origin(url)} has sha256 {found}, but the "
                    f"lock pins {sha256}. The file was discarded.\n"
                    f"Point {setting} at a sound mirror. If you know that the file was replaced "
                    "on purpose, run ./pants generate-lockfiles for what pins it."
                )
            path.chmod(0o444)
            hashes.note_good(self.store.blob(sha256))

        return self.store.ensure("blobs", sha256, download)

    def hash_of(self, package: Package) -> str:
        return self.hash_at(lambda: self.locate(package), package.filename, _setting_for(package))

    def hash_at(self, locate: Callable[[], str], name: str, setting: str) -> str:
        """Download a file whose hash nothing lists, and return its hash."""
        with self.store.scratch() as scratch:
            try:
                sha256 = self._save(locate(), scratch / "file", name)
            except HttpError as error:
                raise GussetError(
                    f"Could not download {name} from {error}.\nCheck {setting}."
                ) from None
            self.store.adopt(scratch / "file", sha256)
        return sha256

    def locate(self, package: Package) -> str:
        from gusset.store.network import index

        if self.built and (self.built / package.filename).exists():
            return (self.built / package.filename).absolute().as_uri()
        if package.url:
            is_a_path = "://" not in package.url
            own = Path(self.machine.build_root, package.url)
            return own.as_uri() if is_a_path else package.url.partition("#")[0]
        machine, named = self.machine, bool(package.index)
        url = machine.named_index_url(package.index, str(package)) if named else machine.index_url
        return index.locate(self.client, url, package.name, package.filename, may_be_flat=named)

    def _save(self, url: str, path: Path, name: str) -> str:
        digest = hashlib.sha256()

        def write(chunk: bytes) -> None:
            digest.update(chunk)
            file.write(chunk)
            self.progress.received(name, len(chunk))

        with path.open("wb") as file:
            self.client.download(url, name, write)
        return digest.hexdigest()
