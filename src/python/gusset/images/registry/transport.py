"""HTTP to one registry: TLS, proxies, and which failures deserve another try."""

from __future__ import annotations

import io
import ipaddress
import json
import ssl
import time
import urllib.request
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote, urlsplit

import urllib3
from urllib3 import BaseHTTPResponse

from gusset.errors import GussetError
from gusset.store import http, parallel, urls
from gusset.store.machine import Machine
from gusset.store.progress import Progress, size_text

T = TypeVar("T")

# A registry may take minutes to answer the last byte of a large layer, while it checks the hash.
_TIMEOUT = urllib3.Timeout(connect=30, read=600)
_LONGEST_PAUSE = 60
MAX_ANSWER_BYTES = 1_000_000  # Of a token. Of an error, no more is read.


class Transient(Exception):
    """A failure that another try may get past."""

    def __init__(self, cause: str, pause: float = 0) -> None:
        super().__init__(cause)
        self.pause = pause


def is_plain_http_allowed(machine: Machine, registry: str) -> bool:
    return registry in machine.plain_http_registries_option or _is_loopback(registry)


def _is_loopback(authority: str) -> bool:
    host = urlsplit(f"//{authority}").hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class Transport:
    def __init__(self, machine: Machine, registry: str, progress: Progress) -> None:
        self.secrets: set[str] = set()  # Masked in whatever a server says.
        self._machine, self._registry, self._progress = machine, registry, progress
        options = {"ssl_context": _tls(machine, registry), "maxsize": parallel.THREADS}
        self._direct = urllib3.PoolManager(**options)  # type: ignore[arg-type]
        self._proxied = {
            scheme: _proxy(url, options)
            for scheme, url in machine.proxies.items()
            if scheme in ("http", "https")
        }

    def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | Iterable[bytes] | None = None,
        *,
        limit: int | None = MAX_ANSWER_BYTES,
    ) -> BaseHTTPResponse:
        """One request, with no redirect followed. Raises Transient for 408, 429 and 5xx.

        With no `limit`, the body of a success is left to be streamed.
        """
        response = self._pool(url).request(
            method,
            url,
            body,
            headers={"User-Agent": "gusset", **headers},
            redirect=False,
            retries=False,
            timeout=_TIMEOUT,
            preload_content=False,
            decode_content=False,
        )
        if not 200 <= response.status < 300:
            response = _loaded(response, MAX_ANSWER_BYTES)
        elif limit and len((response := _loaded(response, limit)).data) > limit:
            raise GussetError(
                f"{urls.origin(url)} sent an answer of over {size_text(limit)}, far more than the "
                f"protocol needs. Check that {self._registry} is a registry, and for a proxy."
            )
        if response.status in (408, 429) or response.status >= 500:
            raise Transient(self.describe(response), _pause_asked(response))
        return response

    def retrying(self, action: str, attempt: Callable[[], T]) -> T:
        """`action` completes the sentence "Could not ..."."""
        pauses = [*http.RETRY_PAUSES, *(8 * pause for pause in http.RETRY_PAUSES[:2])]
        tries = len(pauses) + 1
        while True:
            try:
                return attempt()
            except (Transient, urllib3.exceptions.HTTPError) as error:
                cause = self._cause(error)
                if not pauses:
                    raise GussetError(
                        f"Could not {action}: {cause} (tried {tries} times).\n"
                        f"Check the network and that {self._registry} is up, then run the command "
                        "again. What has been transferred is kept."
                    ) from None
                pause = max(pauses.pop(0), min(getattr(error, "pause", 0), _LONGEST_PAUSE))
                self._progress.say(f"Trying again to {action}: {cause}")
                time.sleep(pause)

    def describe(self, response: BaseHTTPResponse) -> str:
        """The status, with the codes and messages that the specification lets a registry add."""
        text = f"HTTP {response.status}"
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            errors = json.loads(response.data)["errors"]
            details = "; ".join(f"{each['code']}: {each.get('message', '')}" for each in errors)
            text += f" ({details})"
        for secret in sorted(self.secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return urls.redact(text)[:400]

    def _cause(self, error: Exception) -> str:
        inner = error.args[0] if error.args else None
        if isinstance(inner, ssl.SSLCertVerificationError):
            raise GussetError(
                f"The certificate of {self._registry} is not trusted: {inner.verify_message}.\n"
                f"Put its authority in /etc/docker/certs.d/{self._registry}/ca.crt, or in the "
                "file that SSL_CERT_FILE names."
            ) from None
        if speaks_no_tls(error):
            raise GussetError(
                f"{self._registry} does not speak TLS. If that is intended, add "
                f'plain_http_registries = ["{self._registry}"] under [gusset] in pants.toml.'
            ) from None
        if isinstance(error, urllib3.exceptions.NewConnectionError):
            return f"no connection ({error.__cause__})"
        if isinstance(error, urllib3.exceptions.ProtocolError):
            return "the connection was dropped"
        if isinstance(error, urllib3.exceptions.TimeoutError):
            return "the registry did not answer in time"
        return urls.redact(str(error))

    def _pool(self, url: str) -> urllib3.PoolManager:
        parts = urlsplit(url)
        bypass = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
        if _is_loopback(parts.netloc) or bypass(parts.netloc, self._machine.proxies):
            return self._direct
        return self._proxied.get(parts.scheme, self._direct)


def _loaded(response: BaseHTTPResponse, limit: int) -> BaseHTTPResponse:
    """With its body in memory, up to a little over `limit`."""
    body = io.BytesIO()
    for chunk in response.stream(1 << 16, decode_content=False):
        body.write(chunk)
        if body.tell() > limit:
            response.close()
            break
    response.release_conn()
    body.seek(0)
    return urllib3.HTTPResponse(
        body, response.headers, response.status, decode_content=False, enforce_content_length=False
    )


def _pause_asked(response: BaseHTTPResponse) -> float:
    """Retry-After is in seconds, or a date."""
    wait = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        if wait.isdecimal():
            return int(wait)
        return parsedate_to_datetime(wait).timestamp() - time.time()
    return 0


def speaks_no_tls(error: Exception) -> bool:
    reason = getattr(error.args[0], "reason", "") if error.args else ""
    return reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "UNKNOWN_PROTOCOL")


def _proxy(url: str, options: Mapping[str, object]) -> urllib3.PoolManager:
    url = url if "://" in url else f"http://{url}"
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https"):
        raise GussetError(
            f"Registries cannot be reached through the proxy {urls.origin(url)}. "
            "Set HTTPS_PROXY to an HTTP proxy."
        )
    login = f"{unquote(parts.username)}:{unquote(parts.password or '')}" if parts.username else None
    headers = urllib3.make_headers(proxy_basic_auth=login)
    return urllib3.ProxyManager(urls.origin(url), proxy_headers=headers, **options)  # type: ignore[arg-type]


def _tls(machine: Machine, registry: str) -> ssl.SSLContext:
    """The machine's authorities, and the certificates that Docker and podman keep by registry."""
    context = ssl.create_default_context(
        cafile=machine.certificates or None, capath=machine.environ.get("SSL_CERT_DIR")
    )
    for root in ("/etc/docker", "/etc/containers", machine.home / ".config/containers"):
        for path in sorted(Path(root, "certs.d", registry).glob("*")):
            try:
                if path.suffix == ".crt":
                    context.load_verify_locations(path)
                elif path.suffix == ".cert":
                    context.load_cert_chain(path, path.with_suffix(".key"))
            except OSError as error:
                raise GussetError(f"{path} cannot be used: {error}. Mend or delete it.") from None
    return context
