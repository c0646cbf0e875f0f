"""Manifests and blobs in one repository of a registry."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError

from gusset.errors import GussetError
from gusset.files import CHUNK, file_chunks, sha256_of
from gusset.images import oci
from gusset.images.registry.session import Denied, Session, with_query
from gusset.model import limits
from gusset.model.references import Reference
from gusset.store.context import Context
from gusset.store.network.http import Transient
from gusset.store.network.machine import Machine

MAX_MANIFEST_BYTES = 8_000_000  # The specification asks clients to take 4 MB.
_MAX_TAG_PAGE_BYTES = 64_000_000  # Google describes every manifest there.
_MOST_PAGES = 1000
_LONG_UPLOAD_SECONDS = 60
_PART_BYTES = 4_000_000  # GHCR takes no more in one part.
_BINARY = {"Content-Type": "application/octet-stream"}
_ACCEPT = {"Accept": ", ".join((*oci.INDEXES, *oci.MANIFESTS))}


class DamagedBlob(Exception):
    """A file to upload does not have the hash that names it."""


def mirrored(machine: Machine, reference: Reference) -> Reference:
    mirror = dict(machine.registry_mirrors_option).get(reference.registry)
    if not mirror:
        return reference
    rest = str(reference).removeprefix(reference.registry)
    return Reference.parse(mirror.rstrip("/") + rest, "[gusset].registry_mirrors")


class Repository:
    def __init__(self, context: Context, reference: Reference, *, push: bool = False) -> None:
        if not push:
            reference = mirrored(context.machine, reference)
        self.name = reference.name
        self._context = context
        actions = "pull,push" if push else "pull"
        self._session = Session(context.machine, reference, context.progress, actions)
        self._retrying = self._session.transport.retrying
        self._one_at_a_time, self._upload_lock = False, threading.Lock()
        self._in_parts = False

    def manifest(self, version: str) -> oci.Document:
        """Fetch a manifest by its tag or digest."""
        pinned = version.startswith("sha256:")
        label = f"{self.name}{'@' if pinned else ':'}{version}"

        def attempt() -> oci.Document:
            response = self._session.request(
                "GET", f"manifests/{version}", _ACCEPT, limit=MAX_MANIFEST_BYTES
            )
            if response.status == 404:
                raise GussetError(f"{label} does not exist. Check its name and tag.")
            self._expect(response, f"read {label}")
            media_type = response.headers.get("Content-Type", "").partition(";")[0].strip()
            document = oci.Document(media_type, response.data)
            if pinned and document.digest != version:
                raise Transient(f"what arrived has the digest {document.digest}")
            return document

        return self._retrying(f"read {label}", attempt)

    def blob(self, digest: str, size: int) -> Path:
        """Return a blob's path in the store, downloading it if it is missing."""
        action = f"download {self.name}@{digest}"
        limits.ARCHIVE.check(size, f"{self.name}@{digest}", "Use another image.")

        def resume(path: Path) -> None:
            start = path.stat().st_size if path.exists() and path.stat().st_size < size else 0
            headers = {"Range": f"bytes={start}-"} if start else {}
            response = self._session.request("GET", f"blobs/{digest}", headers, limit=None)
            self._expect(response, action)
            with response, path.open("ab" if response.status == 206 else "wb") as file:
                for chunk in response.stream(CHUNK, decode_content=False):
                    file.write(chunk)
                    self._context.progress.received(self.name, len(chunk))
                    if file.tell() > size:
                        break

        def download(path: Path) -> None:
            self._retrying(action, lambda: resume(path))
            if (found := f"sha256:{sha256_of(path)}") != digest:
                raise GussetError(
                    f"Hash mismatch: the blob {digest} of {self.name} arrived as {found}, and was "
                    "discarded.\nThe registry's copy is corrupt: push the image there again, or "
                    "name a sound mirror in [gusset].registry_mirrors."
                )
            path.chmod(0o444)

        return self._context.store.ensure("blobs", oci.hex_of(digest), download)

    def tag_pages(self) -> Iterator[list[str]]:
        """Yield at least one page of tags. It is empty if the repository does not exist yet."""
        url = "tags/list?n=1000"  # ECR refuses more. The registry links to the next page.
        for _ in range(_MOST_PAGES):
            ask = partial(self._session.request, "GET", url, limit=_MAX_TAG_PAGE_BYTES)
            response = self._retrying(f"list the tags of {self.name}", ask)
            page = json.loads(response.data if response.status == 200 else '{"tags": []}')
            # GHCR and ECR put the oldest first. Google sorts by name, and adds the times.
            times = {
                tag: int(details.get("timeUploadedMs", 0))
                for details in page.get("manifest", {}).values()
                for tag in details.get("tag") or ()
            }
            yield sorted(page["tags"] or (), key=lambda tag: times.get(tag, 0))
            link = re.search(r'<([^>]+)>[^,]*rel="?next', response.headers.get("Link", ""))
            if not link or link[1] == url:
                return
            url = link[1]

    def has_blob(self, digest: str) -> bool:
        def attempt() -> bool:
            return self._session.request("HEAD", f"blobs/{digest}").status == 200

        return self._retrying(f"look for {digest[:19]} in {self.name}", attempt)

    def put_manifest(self, document: oci.Document, tag: str = "") -> None:
        version = tag or document.digest
        action = f"write the manifest {version} to {self.name}"

        def attempt() -> None:
            headers = {"Content-Type": document.media_type}
            try:
                response = self._session.request(
                    "PUT", f"manifests/{version}", headers, document.content
                )
            except Denied:
                if tag and self._tag_points_at(tag, document):
                    return
                raise
            if tag and response.status >= 400 and self._tag_points_at(tag, document):
                return
            self._expect(
                response,
                action,
                "If the tag exists, the registry may forbid moving it. If it takes no OCI "
                'manifests, set manifest_format="docker" on the image.',
            )

        self._retrying(action, attempt)

    def put_blob(
        self, digest: str, path: Path, sources: Iterable[str], sent: Callable[[int], None]
    ) -> str:
        """Send a blob. Return "present", "mounted" (from one of `sources`) or "pushed"."""
        action, untried = f"push {digest[:19]} to {self.name}", list(sources)
        outcome, mount_failures = "present", 0

        def attempt() -> str:
            nonlocal outcome, mount_failures
            # Also on a second try: the first may have arrived, with only its answer lost.
            if self._session.request("HEAD", f"blobs/{digest}").status == 200:
                return outcome
            response = None
            while untried and response is None:
                try:
                    response = self._mount(digest, untried[0], last=len(untried) == 1)
                except (Transient, HTTPError):
                    # Some registries answer every mount with a server error.
                    if (mount_failures := mount_failures + 1) > 1:
                        untried.clear()
                    raise
                del untried[0]
            if response is not None and response.status == 201:
                return "mounted"
            if response is None:
                response = self._session.request("POST", "blobs/uploads/")
            self._expect(response, action, "Some registries need the repository created first.")
            if "Location" not in response.headers:
                raise Transient("the registry named no place to upload to")
            outcome = "pushed"
            if self._in_parts and path.stat().st_size > _PART_BYTES:
                response = self._send_in_parts(response, digest, path, sent, action)
            else:
                response = self._send_whole(response.headers["Location"], digest, path, sent)
            if response.status >= 400 and sha256_of(path) != oci.hex_of(digest):
                raise DamagedBlob(digest)
            is_lost = response.status in (400, 404) if self._in_parts else response.status == 404
            if is_lost or b"DIGEST_INVALID" in response.data:
                raise Transient(self._session.transport.describe(response))
            hint = "Lower the image's `max_layer_size`." if response.status == 413 else ""
            self._expect(response, action, hint)
            return outcome

        def attempt_in_turn() -> str:
            with self._upload_lock if self._one_at_a_time else nullcontext():
                return attempt()

        return self._retrying(action, attempt_in_turn)

    def _send_whole(
        self, location: str, digest: str, path: Path, sent: Callable[[int], None]
    ) -> BaseHTTPResponse:
        """Send a blob in one request, which is fastest, and which all registries take.

        GHCR ends an upload after ten minutes. So once a long one has failed, each has the line to
        itself, and goes in parts.
        """

        def content() -> Iterator[bytes]:
            for chunk in file_chunks(path):
                yield chunk
                sent(len(chunk))

        url, started = with_query(location, [("digest", digest)]), time.monotonic()
        headers = {**_BINARY, "Content-Length": str(path.stat().st_size)}
        response = None
        try:
            response = self._session.request("PUT", url, headers, content)
            return response
        finally:
            has_failed = response is None or response.status >= 400
            if has_failed and time.monotonic() - started >= _LONG_UPLOAD_SECONDS:
                self._one_at_a_time = self._in_parts = True

    def _send_in_parts(
        self,
        response: BaseHTTPResponse,
        digest: str,
        path: Path,
        sent: Callable[[int], None],
        action: str,
    ) -> BaseHTTPResponse:
        """Continue the upload that `response` opened. Only a part that fails is sent again."""
        least = response.headers.get("OCI-Chunk-Min-Length", "")
        size = max(_PART_BYTES, int(least) if least.isdecimal() else 0)
        location = response.headers["Location"]
        with path.open("rb") as file:
            while part := file.read(size):
                headers = {
                    **_BINARY,
                    "Content-Range": f"{file.tell() - len(part)}-{file.tell() - 1}",
                }
                send = partial(self._session.request, "PATCH", location, headers, part)
                if (response := self._retrying(action, send)).status >= 400:
                    break
                location = response.headers.get("Location", location)
                sent(len(part))
            else:
                url = with_query(location, [("digest", digest)])
                response = self._session.request("PUT", url, _BINARY, b"")
        if response.status >= 400:  # Some registries take no parts, or only larger ones.
            self._in_parts = False
            raise Transient(self._session.transport.describe(response))
        return response

    def _tag_points_at(self, tag: str, document: oci.Document) -> bool:
        """Check a tag. With immutable tags, ECR refuses even a write that changes nothing."""
        try:
            return self.manifest(tag).digest == document.digest
        except GussetError:
            return False

    def _mount(self, digest: str, source: str, *, last: bool) -> BaseHTTPResponse | None:
        """Try to mount a blob. A registry that will not do so opens an upload instead."""
        url = with_query("blobs/uploads/", [("mount", digest), ("from", source)])
        try:
            response = self._session.request("POST", url, also_reading=source)
        except Denied:
            return None
        return response if response.status == 201 or (response.status == 202 and last) else None

    def _expect(self, response: BaseHTTPResponse, action: str, hint: str = "") -> None:
        if not 200 <= response.status < 300:
            cause = self._session.transport.describe(response)
            raise GussetError(f"Could not {action}: {cause}.\n{hint}".rstrip())
