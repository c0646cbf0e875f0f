"""GET with retries, resumption, proxies and credentials.

This is urllib rather than a richer client because the launcher runs it on a bare Python.
"""

from __future__ import annotations

import base64
import http.client
import io
import netrc
import os
import ssl
import time
import urllib.error
import urllib.request
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit, urlunsplit

from gusset import limits
from gusset.errors import GussetError
from gusset.store.files import CHUNK, decode_text
from gusset.store.machine import Machine
from gusset.store.urls import HttpError, origin

RETRY_PAUSES = (0.5, 1.0, 2.0)
_TIMEOUT_SECONDS = 120
_TOO_LARGE = "Check that the server is the one you meant."
_REFUSALS = {
    401: "credentials are missing or were refused",
    403: "the server withholds this, or wants other credentials",
}


@dataclass(frozen=True)
class Page:
    url: str  # After redirects.
    content_type: str
    body: bytes


class Client:
    def __init__(self, machine: Machine) -> None:
        context = ssl.create_default_context(
            cafile=machine.certificates or None, capath=machine.environ.get("SSL_CERT_DIR")
        )
        self._credentials = _Credentials(machine)
        self._opener = urllib.request.build_opener(
            _Proxies(machine.proxies),
            urllib.request.HTTPSHandler(context=context),
            self._credentials,
        )

    def page(self, url: str, accept: str = "*/*") -> Page:
        attempts = _Attempts(url)
        while True:
            try:
                headers = {"Accept": accept, "Accept-Encoding": "gzip"}
                with closing(self._open(url, headers)) as response:
                    return Page(response.url, response.headers.get_content_type(), _body(response))
            except (OSError, ValueError, zlib.error, http.client.HTTPException) as error:
                attempts.failed(error)

    def size(self, url: str) -> int | None:
        """The length of a file, without downloading it, or None if the server does not say."""
        attempts = _Attempts(url)
        while True:
            try:
                with closing(self._open(url, {"Range": "bytes=0-0"})) as response:
                    header = "Content-Range" if response.status == 206 else "Content-Length"
                    length = response.headers.get(header, "").rpartition("/")[2]
                    return int(length) if length.isdecimal() else None
            except (OSError, ValueError, http.client.HTTPException) as error:
                attempts.failed(error)

    def stream(self, url: str, name: str) -> Iterator[bytes]:
        """The bytes of a file, each once, across however many connections that takes."""
        attempts = _Attempts(url)
        position = 0
        while True:
            start = position
            try:
                for chunk in self._from(url, start, name):
                    position += len(chunk)
                    yield chunk
                return
            except (OSError, ValueError, http.client.HTTPException) as error:
                if position - start >= 16 * CHUNK:
                    attempts = _Attempts(url)
                attempts.failed(error)

    def _from(self, url: str, start: int, name: str) -> Iterator[bytes]:
        with closing(self._open(url, {"Range": f"bytes={start}-"} if start else {})) as response:
            unwanted = 0 if response.status == 206 else start
            received = 0
            for chunk in _chunks(response, name, limits.ARCHIVE):
                if received + len(chunk) > unwanted:
                    yield chunk[max(0, unwanted - received) :]
                received += len(chunk)

    def _open(self, url: str, headers: Mapping[str, str]) -> Any:
        request = urllib.request.Request(
            self._credentials.take_from(url), headers={"User-Agent": "gusset", **headers}
        )
        return self._opener.open(request, timeout=_TIMEOUT_SECONDS)


def _chunks(response: Any, name: str, limit: limits.Limit) -> Iterator[bytes]:
    promised, received = int(response.headers.get("Content-Length") or 0), 0
    subject = f"{name} from {origin(response.url)}"
    while chunk := response.read(CHUNK):
        received += len(chunk)
        limit.check(max(promised, received), subject, _TOO_LARGE)
        yield chunk
    if promised > received:
        raise http.client.IncompleteRead(b"", promised - received)


def _body(response: Any) -> bytes:
    body = b"".join(_chunks(response, "A page", limits.PAGE))
    if response.headers.get("Content-Encoding", "").lower() == "gzip":
        body = zlib.decompressobj(31).decompress(body, limits.PAGE.value + 1)
        limits.PAGE.check(len(body), f"A page from {origin(response.url)}", _TOO_LARGE)
    return body


class _Attempts:
    def __init__(self, url: str) -> None:
        self._url = url
        self._pauses = list(RETRY_PAUSES)

    def failed(self, error: Exception) -> None:
        """Wait before another try, or raise if there should be none."""
        status = error.code if isinstance(error, urllib.error.HTTPError) else 0
        cause = getattr(error, "reason", error)
        if status in _REFUSALS:
            raise HttpError(self._url, f"HTTP {status}: {_REFUSALS[status]}", status)
        if status and status < 500 and status not in (408, 429):
            raise HttpError(self._url, f"HTTP {status} {cause}", status)
        if isinstance(cause, FileNotFoundError):
            raise HttpError(self._url, "no such file", 404)
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise HttpError(self._url, f"{cause.verify_message}; set SSL_CERT_FILE to its CA")
        if isinstance(error, (ValueError, http.client.InvalidURL)):
            raise HttpError(self._url, "the URL is malformed")
        if not self._pauses:
            if isinstance(error, http.client.IncompleteRead):
                cause = f"the download was truncated, {error.expected} bytes early"
            text = f"HTTP {status} {cause}" if status else str(cause)
            raise HttpError(self._url, f"{text} (tried {len(RETRY_PAUSES) + 1} times)", status)
        time.sleep(self._pauses.pop(0))


class _Proxies(urllib.request.ProxyHandler):
    """urllib's own handler would read `no_proxy` from this process, not from the user's shell."""

    def __init__(self, proxies: dict[str, str]) -> None:
        super().__init__({key: proxies[key] for key in ("http", "https") if key in proxies})
        self._all = proxies

    def proxy_open(self, req: urllib.request.Request, proxy: str, type: str) -> Any:
        if urllib.request.proxy_bypass_environment(req.host, self._all):  # type: ignore[attr-defined]
            return None
        return super().proxy_open(req, proxy, type)


class _Credentials(urllib.request.BaseHandler):
    """Sends a password to the origin that it was given for, and to no other on a redirect."""

    def __init__(self, machine: Machine) -> None:
        self._by_origin: dict[str, tuple[str, str]] = {}
        self._by_host = _logins(Path(machine.environ.get("NETRC") or machine.home / ".netrc"))

    def take_from(self, url: str) -> str:
        parts = urlsplit(url)
        if parts.username is None:
            return url
        self._by_origin[origin(url)] = (unquote(parts.username), unquote(parts.password or ""))
        return urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2]))

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        url = request.full_url
        if login := self._by_origin.get(origin(url)) or self._from_netrc(urlsplit(url)):
            token = base64.b64encode(":".join(login).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        return request

    https_request = http_request

    def _from_netrc(self, url: SplitResult) -> tuple[str, str] | None:
        return self._by_host.get(url.hostname or "")


def _logins(path: Path) -> dict[str, tuple[str, str]]:
    """By host. A `default` entry is of no host, as it would go wherever an index links."""
    try:
        text = decode_text(path.read_bytes())
    except OSError:
        return {}
    parsed = netrc.netrc(os.devnull)  # It opens files only as UTF-8 without a BOM.
    try:
        parsed._parse(str(path), io.StringIO(text), False)  # type: ignore[attr-defined]
    except netrc.NetrcParseError as error:
        raise GussetError(f"{path} is malformed at line {error.lineno}. Correct it.") from None
    return {host.lower(): (entry[0], entry[2] or "") for host, entry in parsed.hosts.items()}
