"""URLs that may hold a credential in their user, path or query."""

import re
from urllib.parse import urlsplit, urlunsplit

from gusset.errors import GussetError

_URL = re.compile(r"""(?:https?|ssh)://[^\s`'"<>)]+""")
_SECRET_PARAMETER = re.compile(r"(?i)[?&][^=&]*(auth|credential|key|pass|secret|sig|token)[^=&]*=")


def origin(url: str) -> str:
    """Return the part of a URL that is safe to show: its scheme, host and port."""
    scheme, _, rest = url.partition("://")
    if scheme == "file":
        return url
    authority = re.split(r"[/?#]", rest.rpartition("@")[2] if _has_user(rest) else rest)[0]
    return f"{scheme}://{authority}" if rest else "(not a URL)"


def _has_user(rest: str) -> bool:
    # An unescaped "/" in a password looks like a path, but leaves a port that is no number.
    authority = re.split(r"[/?#]", rest)[0]
    return "@" in authority or ("@" in rest and not re.fullmatch(r"[^:]*(:\d+)?", authority))


def has_credentials(url: str) -> bool:
    """Say whether a URL has a user, or a query that signs it or holds a token."""
    rest = url.partition("://")[2]
    return _has_user(rest) or bool(_SECRET_PARAMETER.search(rest))


def redact(text: str) -> str:
    """Cut every URL in another program's output down to its origin."""
    return _URL.sub(lambda match: origin(match[0]), text)


def join(base: str, path: str) -> str:
    """Append to a URL's path, keeping its query, where some servers take a token."""
    parts = urlsplit(base)
    return urlunsplit(parts._replace(path=f"{parts.path.rstrip('/')}/{path}"))


class HttpError(GussetError):
    """A request that failed for good. The message is the cause alone, with no credential."""

    def __init__(self, url: str, cause: str, status: int = 0) -> None:
        super().__init__(f"{origin(url)}: {redact(cause)}")
        self.status = status
