"""Authenticated requests about one repository, with basic or bearer-token authentication."""

import json
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from urllib.parse import urlencode, urljoin, urlsplit

import urllib3
from urllib3 import BaseHTTPResponse

from gusset import urls
from gusset.errors import GussetError
from gusset.images.registry import credentials
from gusset.images.registry.transport import MAX_ANSWER_BYTES, Transport, is_plain_http_allowed
from gusset.model.references import Reference, api_host
from gusset.store.network.http import speaks_no_tls
from gusset.store.network.machine import Machine
from gusset.store.progress import Progress

_MAX_REDIRECTS = 10

Body = bytes | Callable[[], Iterable[bytes]] | None


class Denied(GussetError):
    pass


class Session:
    """A login to one repository. Each request is one attempt, for `transport.retrying`."""

    def __init__(
        self, machine: Machine, reference: Reference, progress: Progress, actions: str
    ) -> None:
        self.transport = Transport(machine, reference.registry, progress)
        self._machine, self._reference, self._actions = machine, reference, actions
        self._lock = threading.Lock()
        self._origin = ""
        self._challenge: tuple[str, dict[str, str]] = ("", {})
        self._authorizations: dict[str, str] = {}  # By the other repository that they may read.
        self._scopes_asked: dict[str, list[str]] = {}  # Likewise.

    def request(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str] | None = None,
        body: Body = None,
        *,
        also_reading: str = "",
        limit: int | None = MAX_ANSWER_BYTES,
    ) -> BaseHTTPResponse:
        """Send a request. `path` is below the repository, or is a URL that the registry gave."""
        url = urljoin(f"{self._connect()}/v2/{self._reference.repository}/", path)
        renewed = False
        for _ in range(_MAX_REDIRECTS):
            # Registries send blobs on to storage services, which must not see the credentials.
            at_registry = _same_origin(url, self._origin)
            authorization = self._authorization(also_reading) if at_registry else ""
            response = self.transport.send(
                method,
                url,
                {**(headers or {}), **({"Authorization": authorization} if authorization else {})},
                body() if callable(body) else body,
                limit=limit,
            )
            if location := response.get_redirect_location():
                url = urljoin(url, location)
            elif response.status == 401 and at_registry and not renewed:
                self._renew(response, also_reading, authorization)  # Tokens last a few minutes.
                renewed = True
            elif response.status in (401, 403) and at_registry:
                raise self._denied(response)
            else:
                if "Location" in response.headers:
                    response.headers["Location"] = urljoin(url, response.headers["Location"])
                return response
        raise GussetError(f"{self._reference.registry} redirects in a loop. Tell its operator.")

    @cached_property
    def _credentials(self) -> credentials.Credentials | None:
        found = credentials.find(self._machine, self._reference)
        self.transport.secrets |= found.secrets if found else set()
        return found

    def _connect(self) -> str:
        """Learn the scheme and the kind of authentication, before any body is sent in vain."""
        with self._lock:
            if not self._origin:
                registry = self._reference.registry
                host = api_host(registry)
                origin = f"https://{host}"
                try:
                    response = self.transport.send("GET", f"{origin}/v2/", {})
                except urllib3.exceptions.HTTPError as error:
                    # Nothing may listen on port 443 of a host that is given without a port.
                    absent = isinstance(error, urllib3.exceptions.NewConnectionError)
                    allowed = is_plain_http_allowed(self._machine, registry)
                    if not (allowed and (absent or speaks_no_tls(error))):
                        raise
                    origin = f"http://{host}"
                    response = self.transport.send("GET", f"{origin}/v2/", {})
                self._origin, self._challenge = origin, _challenge(response)
            return self._origin

    def _renew(self, response: BaseHTTPResponse, also_reading: str, stale: str) -> None:
        with self._lock:
            self._challenge = _challenge(response)
            # A mirror may know the repository by another name.
            self._scopes_asked[also_reading] = self._challenge[1].get("scope", "").split()
            if self._authorizations.get(also_reading) == stale:
                del self._authorizations[also_reading]

    def _authorization(self, also_reading: str) -> str:
        with self._lock:
            if also_reading not in self._authorizations:
                scheme, parameters = self._challenge
                value = ""
                if scheme == "bearer":
                    value = f"Bearer {self._token(parameters, also_reading)}"
                elif scheme == "basic" and self._credentials:
                    value = f"Basic {self._credentials.basic}"
                self._authorizations[also_reading] = value
            return self._authorizations[also_reading]

    def _token(self, parameters: Mapping[str, str], also_reading: str) -> str:
        login, realm = self._credentials, parameters.get("realm", "")
        if login and login.registry_token:
            return login.registry_token
        if not realm.startswith(("https://", f"{urlsplit(self._origin).scheme}://")):
            raise GussetError(
                f"{self._reference.registry} asks for a login at {urls.origin(realm)}, without "
                "TLS. Gusset will not send credentials there: tell the registry's operator."
            )
        scopes = [f"repository:{self._reference.repository}:{self._actions}"]
        scopes += [f"repository:{also_reading}:pull"] if also_reading else []
        # First, since some servers read only one.
        asked = self._scopes_asked.get(also_reading, ())
        named = {scope.rpartition(":")[0] for scope in scopes}
        scopes[:0] = (scope for scope in asked if scope.rpartition(":")[0] not in named)
        fields = [("service", parameters.get("service", "")), ("client_id", "gusset")]
        response = None
        if login and login.identity_token:
            fields += [("grant_type", "refresh_token"), ("refresh_token", login.identity_token)]
            form = urlencode([*fields, ("scope", " ".join(scopes))]).encode()
            headers = {"Content-Type": "application/x-www-form-urlencoded"}
            response = self.transport.send("POST", realm, headers, form)
        if response is None or response.status in (404, 405):  # Not every server has OAuth.
            url = with_query(realm, [*fields, *(("scope", scope) for scope in scopes)])
            headers = {"Authorization": f"Basic {login.basic}"} if login else {}
            response = self.transport.send("GET", url, headers)
        if response.status != 200:
            raise self._denied(response)
        try:
            answer = json.loads(response.data)
            token = answer.get("token") or answer["access_token"]
            if not re.fullmatch(r"[ -~]+", token):
                raise ValueError
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise GussetError(
                f"{urls.origin(realm)} answered a login with no token. Check for a proxy between "
                f"you and {self._reference.registry}."
            ) from None
        self.transport.secrets.add(token)
        return str(token)

    def _denied(self, response: BaseHTTPResponse) -> Denied:
        login, reference = self._credentials, self._reference
        cause = (
            f"The credentials from {login.source} are wrong, or lack that right"
            if login
            else "No credentials were found for it"
        )
        return Denied(
            f"{reference.registry} refused to let you {self._actions.split(',')[-1]} "
            f"{reference.repository}: {self.transport.describe(response)}.\n"
            f"{cause}. Check the name, and run: docker login {reference.registry}"
        )


def with_query(url: str, fields: Iterable[tuple[str, str]]) -> str:
    return f"{url}{'&' if '?' in url else '?'}{urlencode(list(fields))}"


def _same_origin(url: str, origin: str) -> bool:
    one, other = (
        (parts.scheme, parts.hostname, parts.port or {"http": 80}.get(parts.scheme, 443))
        for parts in map(urlsplit, (url, origin))
    )
    return one == other


def _challenge(response: BaseHTTPResponse) -> tuple[str, dict[str, str]]:
    header = response.headers.get("WWW-Authenticate", "")
    scheme = re.search(r"(?i)(?:^|,\s*)(bearer)\s", header) or re.match(r"(?i)(basic)", header)
    if not scheme:
        return "", {}
    pairs = re.findall(r'(\w+)=(?:"([^"]*)"|([^\s,]*))', header[scheme.end() :])
    return scheme[1].lower(), {name.lower(): quoted or bare for name, quoted, bare in pairs[::-1]}
