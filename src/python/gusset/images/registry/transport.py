"""HTTP to one registry: its certificates, bounded answers, and errors that name it."""

import io
import ipaddress
import json
import ssl
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import urllib3
from urllib3 import BaseHTTPResponse

from gusset import urls
from gusset.errors import GussetError
from gusset.files import size_text
from gusset.store.network import http
from gusset.store.network.machine import Machine
from gusset.store.progress import Progress

# A registry may take minutes to answer the last byte of a large layer, while it checks the hash.
_TIMEOUT = urllib3.Timeout(connect=30, read=600)
MAX_ANSWER_BYTES = 1_000_000  # Of a token. Of an error, no more is read.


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
        self._registry, self._progress = registry, progress
        self._connections = http.Connections(machine, _TIMEOUT)
        _load_registry_certificates(self._connections.tls, machine, registry)

    def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | Iterable[bytes] | None = None,
        *,
        limit: int | None = MAX_ANSWER_BYTES,
    ) -> BaseHTTPResponse:
        """Send one request, and follow no redirect. Raises Transient for 408, 429 and 5xx.

        With no `limit`, the body of a success is left to be streamed.
        """
        direct = _is_loopback(urlsplit(url).netloc)
        response = self._connections.send(method, url, headers, body, direct=direct)
        if not 200 <= response.status < 300:
            response = _loaded(response, MAX_ANSWER_BYTES)
        elif limit and len((response := _loaded(response, limit)).data) > limit:
            raise GussetError(
                f"{urls.origin(url)} sent an answer of over {size_text(limit)}, far more than the "
                f"protocol needs. Check that {self._registry} is a registry, and for a proxy."
            )
        http.raise_if_transient(response, self.describe)
        return response

    def retrying[T](self, action: str, attempt: Callable[[], T]) -> T:
        """Call `attempt`, with more tries than a download gets. `action` follows "Could not"."""
        pauses = [*http.RETRY_PAUSES, *(8 * pause for pause in http.RETRY_PAUSES[:2])]
        try:
            return http.retrying(
                attempt, pauses, lambda why: self._progress.say(f"Trying again to {action}: {why}")
            )
        except http.FAILURES as error:
            raise GussetError(self._explain(action, error, len(pauses) + 1)) from None

    def describe(self, response: BaseHTTPResponse) -> str:
        """Return the status, with the error codes and messages that the registry added."""
        text = f"HTTP {response.status}"
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            errors = json.loads(response.data)["errors"]
            details = "; ".join(f"{error['code']}: {error.get('message', '')}" for error in errors)
            text += f" ({details})"
        for secret in sorted(self.secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return urls.redact(text)[:400]

    def _explain(self, action: str, error: Exception, tries: int) -> str:
        if reason := http.distrust(error):
            return (
                f"The certificate of {self._registry} is not trusted: {reason}.\n"
                f"Put its authority in /etc/docker/certs.d/{self._registry}/ca.crt, or in the "
                "file that SSL_CERT_FILE names."
            )
        if http.speaks_no_tls(error):
            return (
                f"{self._registry} does not speak TLS. If that is intended, add "
                f'plain_http_registries = ["{self._registry}"] under [gusset] in pants.toml.'
            )
        return (
            f"Could not {action}: {http.describe_failure(error)} (tried {tries} times).\n"
            f"Check the network and that {self._registry} is up, then run the command again. "
            "What has been transferred is kept."
        )


def _loaded(response: BaseHTTPResponse, limit: int) -> BaseHTTPResponse:
    """Return the response with its body in memory, up to a little over `limit`."""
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


def _load_registry_certificates(context: ssl.SSLContext, machine: Machine, registry: str) -> None:
    """Add the certificates that Docker and podman keep for this registry."""
    for root in ("/etc/docker", "/etc/containers", machine.home / ".config/containers"):
        for path in sorted(Path(root, "certs.d", registry).glob("*")):
            try:
                if path.suffix == ".crt":
                    context.load_verify_locations(path)
                elif path.suffix == ".cert":
                    context.load_cert_chain(path, path.with_suffix(".key"))
            except OSError as error:
                raise GussetError(f"{path} cannot be used: {error}. Mend or delete it.") from None
