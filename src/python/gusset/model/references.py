"""Names of images, in the grammar of the OCI distribution specification."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from gusset.errors import GussetError

# Where a name without a host points, as in every container tool.
DEFAULT_REGISTRY = "docker.io"

DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
TAG = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,127}")

_COMPONENT = r"[a-z0-9]+(?:(?:\.|_|__|-+)[a-z0-9]+)*"
_PATH = re.compile(rf"{_COMPONENT}(?:/{_COMPONENT})*")
_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_HOST = re.compile(rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[0-9A-Fa-f:]+\])(?::([0-9]{{1,5}}))?")
_LONGEST_NAME = 255  # Docker and containerd refuse more.


@dataclass(frozen=True)
class Reference:
    registry: str
    repository: str
    tag: str = ""
    digest: str = ""

    @classmethod
    def parse(cls, text: str, origin: str) -> Reference:
        """Parse an image's name. `origin` says where the text was given, for errors."""
        rest, pinned, digest = text.partition("@")
        if pinned and not DIGEST.fullmatch(digest):
            # What stands before the @ may be a password, so it is not repeated.
            raise GussetError(
                f"{origin}: only sha256: and 64 hexadecimal digits may follow the @ in an image's "
                "name. Give credentials to `docker login`, never in a name."
            )

        def invalid(problem: str) -> GussetError:
            return GussetError(f"{origin}: {text!r} is not the name of an image: {problem}.")

        if "://" in rest:
            raise invalid("leave out the scheme, as in registry.example.com/team/image:tag")
        registry, path = rest.split("/", 1) if has_host(rest) else (DEFAULT_REGISTRY, rest)
        path, tagged, tag = path.partition(":")
        if not (host := _HOST.fullmatch(registry)) or int(host[1] or 0) > 65535:
            raise invalid(f"{registry!r} is not a host with an optional port")
        if not _PATH.fullmatch(path):
            raise invalid("its path must be lower-case letters and digits, joined by / . _ or -")
        if tagged and not TAG.fullmatch(tag):
            raise invalid(TAG_RULE)
        if registry in (DEFAULT_REGISTRY, f"index.{DEFAULT_REGISTRY}"):
            registry, path = DEFAULT_REGISTRY, path if "/" in path else f"library/{path}"
        if len(f"{registry}/{path}") > _LONGEST_NAME:
            raise invalid(f"with its host it may have up to {_LONGEST_NAME} characters")
        return cls(registry, path, tag, digest)

    @property
    def name(self) -> str:
        return f"{self.registry}/{self.repository}"

    @property
    def version(self) -> str:
        """The digest or tag to ask the registry for."""
        return self.digest or self.tag or "latest"

    def at(self, digest: str) -> Reference:
        return replace(self, tag="", digest=digest)

    def __str__(self) -> str:
        tagged = f"{self.name}:{self.tag}" if self.tag else self.name
        return f"{tagged}@{self.digest}" if self.digest else tagged


TAG_RULE = "a tag is up to 128 letters, digits and _ . - and starts with neither . nor -"


def api_host(registry: str) -> str:
    """Name the host of a registry's API, which for the default registry is another one."""
    return f"registry-1.{registry}" if registry == DEFAULT_REGISTRY else registry


def has_host(text: str) -> bool:
    first, slash, _ = text.partition("/")
    return bool(slash) and (first == "localhost" or "." in first or ":" in first)


def local_name(target_name: str) -> str:
    """Turn a target's name into a valid part of an image's name."""
    name = target_name.lower()
    return name if _PATH.fullmatch(name) else "-".join(re.findall(r"[a-z0-9]+", name)) or "image"
