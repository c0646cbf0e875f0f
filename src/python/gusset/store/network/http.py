"""HTTP on urllib3: connections and retries for all of Gusset, and a client for downloads."""

import netrc
import ssl
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import urllib3
from urllib3 import BaseHTTPResponse, exceptions

from gusset.errors import GussetError
from gusset.files import CHUNK
from gusset.model import limits
from gusset.store import parallel
from gusset.store.network.machine import Machine
from gusset.urls import HttpError, origin, redact

RETRY_PAUSES = (0.5, 1.0, 2.0)
_LONGEST_PAUSE = 60
_MOST_REDIRECTS = 10
_REFUSALS = {
    401: ": credentials are missing or were refused",
    403: ": the server withholds this, or wants other credentials",
}


class Transient(Exception):
    """A failure that another try may get past, after the pause that the server asked for."""

    def __init__(self, cause: str, pause: float = 0) -> None:
        super().__init__(cause)
        self.pause = pause


FAILURES = (Transient, exceptions.HTTPError)


def raise_if_transient(response: BaseHTTPResponse, describe: Callable[[Any], str]) -> None:
    if response.status in (408, 429) or response.status >= 500:
        pause = 0.0
        with suppress(exceptions.InvalidHeader, ValueError):
            pause = urllib3.Retry().get_retry_after(response) or 0
        raise Transient(describe(response), pause)


def retrying[T](
    attempt: Callable[[], T], pauses: Iterable[float], announce: Callable[[str], object] = str
) -> T:
    """Call `attempt` again after each of FAILURES that may pass, until the pauses run out."""
    for pause in pauses:
        try:
            return attempt()
        except FAILURES as error:
            if isinstance(error, ValueError) or distrust(error) or speaks_no_tls(error):
                raise
            announce(describe_failure(error))
            time.sleep(max(pause, min(getattr(error, "pause", 0), _LONGEST_PAUSE)))
    return attempt()


def distrust(error: Exception) -> str | None:
    """Return why the server's certificate was refused, if it was."""
    return getattr(error.args[0], "verify_message", None) if error.args else None


def speaks_no_tls(error: Exception) -> bool:
    reason = getattr(error.args[0], "reason", "") if error.args else ""
    return reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "UNKNOWN_PROTOCOL")


def describe_failure(error: Exception) -> str:
    if isinstance(error, exceptions.NewConnectionError):
        return f"no connection ({error.__cause__})"
    if isinstance(error, exceptions.ProtocolError):
        cut_short = isinstance(error.args[-1], exceptions.IncompleteRead)
        return "the download was truncated" if cut_short else "the connection was dropped"
    if isinstance(error, exceptions.TimeoutError):
        return "the server did not answer in time"
    return redact(str(error))


class Connections:
    """Pools of connections that use the machine's proxies and certificate authorities."""

    def __init__(self, machine: Machine, timeout: urllib3.Timeout) -> None:
        self.tls = ssl.create_default_context(
            cafile=machine.certificates or None, capath=machine.environ.get("SSL_CERT_DIR")
        )
        self._proxies, self._timeout = machine.proxies, timeout
        self._pools: dict[str, urllib3.PoolManager] = {}  # By proxy.

    def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | Iterable[bytes] | None = None,
        *,
        direct: bool = False,
    ) -> BaseHTTPResponse:
        """Send one request. No redirect is followed, and the body is left to be streamed."""
        parts = urlsplit(url)
        direct = direct or proxy_bypass_environment(parts.netloc, self._proxies)
        proxy = "" if direct else self._proxies.get(parts.scheme, "")
        if proxy not in self._pools:
            self._pools[proxy] = self._pool(proxy)
        return self._pools[proxy].request(
            method,
            url,
            body,
            headers={"User-Agent": "gusset", **headers},
            redirect=False,
            retries=False,
            timeout=self._timeout,
            preload_content=False,
            decode_content=False,
        )

    def _pool(self, proxy: str) -> urllib3.PoolManager:
        options: dict[str, Any] = {"ssl_context": self.tls, "maxsize": parallel.THREADS}
        if not proxy:
            return urllib3.PoolManager(**options)
        url = proxy if "://" in proxy else f"http://{proxy}"
        if not url.startswith(("http://", "https://")):
            raise GussetError(
                f"Gusset cannot use the proxy {origin(url)}. Set HTTPS_PROXY to an HTTP proxy."
            )
        headers = urllib3.make_headers(
            proxy_basic_auth=_login(url), proxy_basic_auth_encoding="utf-8"
        )
        return urllib3.ProxyManager(origin(url), proxy_headers=headers, **options)


@dataclass(frozen=True)
class Page:
    url: str  # After redirects.
    content_type: str
    body: bytes


class Client:
    """Reads pages and files from http, https and file URLs. Raises HttpError when it gives up."""

    def __init__(self, machine: Machine) -> None:
        self._connections = Connections(machine, urllib3.Timeout(connect=120, read=120))
        self._logins: dict[str, str] = {}  # Those that URLs have held, by origin.
        self._netrc = _read_netrc(Path(machine.environ.get("NETRC") or machine.home / ".netrc"))

    def page(self, url: str, accept: str = "*/*") -> Page:
        def attempt() -> Page:
            with self._get(url, {"Accept": accept, "Accept-Encoding": "gzip"}) as response:
                body = b"".join(_chunks(response, "A page", limits.PAGE, decode=True))
                content_type = response.headers.get("Content-Type", "").partition(";")[0]
                return Page(response.url or url, content_type.strip().lower(), body)

        return _retrying(url, attempt)

    def size(self, url: str) -> int | None:
        """Return the length of a file without downloading it, or None if the server omits it."""
        with _retrying(url, lambda: self._get(url, {"Range": "bytes=0-0"})) as response:
            header = "Content-Range" if response.status == 206 else "Content-Length"
            length = response.headers.get(header, "").rpartition("/")[2]
            return int(length) if length.isdecimal() else None

    def part(self, url: str, start: int, end: int) -> tuple[bytes, int] | None:
        """Return some bytes of a file and its length, or None if the server sends only all."""

        def attempt() -> tuple[bytes, int] | None:
            with self._get(url, {"Range": f"bytes={start}-{end - 1}"}) as response:
                length = response.headers.get("Content-Range", "").rpartition("/")[2]
                if response.status != 206 or not length.isdecimal():
                    return None
                return b"".join(_chunks(response, "A part", limits.IN_MEMORY)), int(length)

        return _retrying(url, attempt)

    def download(self, url: str, name: str, write: Callable[[bytes], None]) -> None:
        """Pass each byte of a file to `write` once, over however many connections that takes."""
        written = 0

        def resume() -> bool:
            nonlocal written
            start = written
            try:
                with self._get(url, {"Range": f"bytes={start}-"} if start else {}) as response:
                    position = start if response.status == 206 else 0
                    for chunk in _chunks(response, name, limits.ARCHIVE):
                        write(new := chunk[written - position :])
                        written, position = written + len(new), position + len(chunk)
            except exceptions.HTTPError:
                if written - start < 16 * CHUNK:
                    raise
                return False  # It came a long way, so the count of tries starts again.
            return True

        while not _retrying(url, resume):
            pass

    def _get(self, url: str, headers: Mapping[str, str]) -> BaseHTTPResponse:
        """Follow redirects to a success. Each server is sent only its own password."""
        if url.startswith("file:"):
            return _open_file(url)
        for _ in range(_MOST_REDIRECTS):
            if login := _login(url):
                self._logins[origin(url)] = login
            parts = urlsplit(url)
            url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
            login = self._logins.get(origin(url)) or self._netrc.get(parts.hostname or "")
            authorization = urllib3.make_headers(basic_auth=login, basic_auth_encoding="utf-8")
            response = self._connections.send("GET", url, {**headers, **authorization})
            if response.status < 300:
                response.url = url
                return response
            response.close()
            raise_if_transient(response, _status_line)
            if not (location := response.get_redirect_location()):
                raise HttpError(url, _status_line(response), response.status)
            url = urljoin(url, location)
        raise HttpError(url, "it redirects without end")


def _retrying[T](url: str, attempt: Callable[[], T]) -> T:
    try:
        return retrying(attempt, RETRY_PAUSES)
    except ValueError:  # Its text may quote a password.
        cause = "the URL is malformed"
    except FAILURES as error:
        cause = f"{describe_failure(error)} (tried {len(RETRY_PAUSES) + 1} times)"
        if reason := distrust(error):
            cause = f"{reason}; set SSL_CERT_FILE to its CA"
        elif speaks_no_tls(error):
            cause = "it does not speak TLS"
    raise HttpError(url, cause)


def _status_line(response: BaseHTTPResponse) -> str:
    return f"HTTP {response.status}{_REFUSALS.get(response.status, f' {response.reason}')}"


def _open_file(url: str) -> BaseHTTPResponse:
    path = Path(unquote(urlsplit(url).path))
    if not path.is_file():
        raise HttpError(url, "no such file", 404)
    return urllib3.HTTPResponse(path.open("rb"), status=200, preload_content=False, request_url=url)


def _chunks(
    response: BaseHTTPResponse, name: str, limit: limits.Limit, *, decode: bool = False
) -> Iterator[bytes]:
    promised, received = response.length_remaining or 0, 0
    subject = f"{name} from {origin(response.url or '')}"
    for chunk in response.stream(CHUNK, decode_content=decode):
        received += len(chunk)
        limit.check(max(promised, received), subject, "Check that the server is the one you meant.")
        yield chunk


def _login(url: str) -> str | None:
    """Return the USER:PASSWORD that a URL holds."""
    parts = urlsplit(url)
    return None if parts.username is None else unquote(f"{parts.username}:{parts.password or ''}")


def _read_netrc(path: Path) -> dict[str, str]:
    """Return logins by host. A `default` entry is unused: it would go wherever an index links."""
    try:
        parsed = netrc.netrc(path)
    except OSError:
        return {}
    except (netrc.NetrcParseError, UnicodeError):  # Their text may quote a password.
        raise GussetError(
            f"{path} is malformed, or is not plain UTF-8.\n"
            "Correct it, and save it as UTF-8 without a BOM."
        ) from None
    return {host.lower(): f"{entry[0]}:{entry[2] or ''}" for host, entry in parsed.hosts.items()}
