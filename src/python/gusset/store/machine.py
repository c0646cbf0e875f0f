"""Where this machine gets packages: the user's options first, then its clients' own settings."""

from __future__ import annotations

import codecs
import configparser
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, urlsplit

from gusset.errors import GussetError, choices

# The variables that describe a machine's network. They reach Gusset's processes and no test.
_VARIABLES = re.compile(
    r"(?i:(https?|all|no)_proxy)|HOME|PATH|NETRC|XDG_CONFIG_(HOME|DIRS)|SSL_CERT_(FILE|DIR)"
    r"|(REQUESTS|CURL)_CA_BUNDLE|PIP_(INDEX_URL|CERT|CONFIG_FILE)|UV_(DEFAULT_INDEX|INDEX_URL)"
    r"|CONDA_CHANNEL_ALIAS|CONDARC|UV_INDEX_\w+_(USERNAME|PASSWORD)"
    r"|SSH_AUTH_SOCK|GIT_(SSH\w*|SSL_\w+|ASKPASS|CONFIG_\w+)"
)
# What container runtimes and Docker's credential helpers read. No other program is given these.
_CONTAINER_VARIABLES = re.compile(
    r"(DOCKER|CONTAINERS?|PODMAN|AWS|AZURE|CLOUDSDK|GOOGLE)_\w+|REGISTRY_AUTH_FILE|TMPDIR|USER"
    r"|XDG_(RUNTIME_DIR|DATA_HOME)|DBUS_SESSION_BUS_ADDRESS|GNUPGHOME|PASSWORD_STORE_DIR"
)
_SYSTEM_CERTIFICATES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")


_PATHS = re.compile(r"NETRC|CONDARC|SSL_CERT_\w+|\w+_CA_BUNDLE|PIP_(CERT|CONFIG_FILE)")


def network_variables(environ: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Paths become absolute, since processes run in sandboxes."""
    start = environ.get("PWD") or os.getcwd()
    return tuple(
        (name, os.path.join(start, value) if value and _PATHS.fullmatch(name) else value)
        for name, value in sorted(environ.items())
        if _VARIABLES.fullmatch(name)
    )


def container_variables(environ: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple(
        sorted(item for item in environ.items() if _CONTAINER_VARIABLES.fullmatch(item[0]))
    )


@dataclass(frozen=True, repr=False)
class Machine:
    """Places and credentials. None of this may enter a lock, a cache key or a message."""

    variables: tuple[tuple[str, str], ...] = ()
    index_option: str = ""
    conda_channel_option: str = ""
    debian_mirror_option: str = ""
    debian_keyring_option: str = ""
    indexes_option: tuple[tuple[str, str], ...] = ()
    build_root: str = ""
    artifact_url_option: str = ""
    gusset_home: str = ""  # See `gusset.stacks.own_locks`.
    handoff: str = ""  # The private directory of this run of Pants.
    container_variables: tuple[tuple[str, str], ...] = ()
    container_runtime_option: str = ""
    plain_http_registries_option: tuple[str, ...] = ()
    registry_mirrors_option: tuple[tuple[str, str], ...] = ()

    @cached_property
    def environ(self) -> dict[str, str]:
        return dict(self.variables)

    @cached_property
    def container_environ(self) -> dict[str, str]:
        """For Docker, podman and credential helpers."""
        return {**self.client_environ(), **dict(self.container_variables)}

    @cached_property
    def home(self) -> Path:
        return Path(self.environ.get("HOME") or Path.home())

    @cached_property
    def index_url(self) -> str:
        url = (
            self.index_option
            or self._first_variable("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL")
            or self._pip_setting("index-url")
            or _index_built_into_pip()
        )
        if not url.startswith(("https://", "http://", "file:")):
            raise GussetError(
                "The package index's URL does not start with https://, http:// or file://. Correct "
                "whichever of [gusset].index_url, PIP_INDEX_URL or pip's `index-url` gives it."
            )
        return url

    def named_index_url(self, name: str, user: str) -> str:
        """With the credentials in the variables that uv reads for an index of that name."""
        indexes = dict(self.indexes_option)
        if name not in indexes:
            raise GussetError(
                f"{user} uses the index {name!r}, which is not in [gusset].indexes. Add "
                f'indexes = {{ "{name}" = "URL" }} under [gusset] in pants.toml. '
                f"{choices(name, indexes)}"
            )
        prefix = f"UV_INDEX_{re.sub(r'[^A-Z0-9]', '_', name.upper())}"
        login = [self.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD")]
        parts = urlsplit(indexes[name])
        if not any(login) or parts.username:
            return indexes[name]
        userinfo = ":".join(quote(part, safe="") for part in login)
        return parts._replace(netloc=f"{userinfo}@{parts.netloc}").geturl()

    def git_location(self, url: str) -> str:
        """A relative path is taken from the build root."""
        if re.match(r"[\w+]+://|[^/]+:", url):
            return url
        return os.path.join(self.build_root, self._expanded(url))

    @cached_property
    def conda_channel(self) -> str:
        if self.conda_channel_option:
            return self.conda_channel_option.rstrip("/")
        if alias := self._first_variable("CONDA_CHANNEL_ALIAS") or self._condarc_alias():
            return f"{alias.rstrip('/')}/conda-forge"
        from rattler import Channel

        return Channel("conda-forge").base_url.rstrip("/")

    @cached_property
    def certificates(self) -> str:
        """The bundle of trusted authorities, or "" for the one that came with Python."""
        chosen = self._first_variable(
            "PIP_CERT", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"
        ) or self._expanded(self._pip_setting("cert"))
        if chosen and not (
            os.path.isfile(chosen) and b"CERTIFICATE-----" in Path(chosen).read_bytes()
        ):
            raise GussetError(
                f"The certificate bundle {chosen} does not exist, or is not in PEM format. "
                "Correct or unset whichever of "
                "PIP_CERT, SSL_CERT_FILE, REQUESTS_CA_BUNDLE or pip's `cert` setting names it."
            )
        return chosen or next(filter(os.path.isfile, _SYSTEM_CERTIFICATES), "")

    @cached_property
    def proxies(self) -> dict[str, str]:
        """By scheme, with the hosts to reach directly under "no". Lower-case variables win."""
        found = {
            name.lower().removesuffix("_proxy"): value
            for name, value in sorted(self.variables)
            if name.lower().endswith("_proxy") and value
        }
        if "all" in found:
            found = {"http": found["all"], "https": found["all"], **found}
        return found | ({"http": p, "https": p} if (p := self._pip_setting("proxy")) else {})

    def client_environ(self) -> dict[str, str]:
        """The same network settings, as uv, git and py-rattler read them."""
        environ = {
            name: value
            for name, value in self.variables
            if not name.startswith(("PIP_", "UV_")) and not name.lower().endswith("_proxy")
        }
        environ.update((f"{scheme}_proxy", url) for scheme, url in self.proxies.items())
        if self.certificates:
            environ["SSL_CERT_FILE"] = self.certificates
        return environ

    def _expanded(self, path: str) -> str:
        return re.sub(r"^~(?=/)", lambda _: str(self.home), path)

    def _first_variable(self, *names: str) -> str:
        return next(filter(None, map(self.environ.get, names)), "")

    def _pip_setting(self, name: str) -> str:
        chosen = self.environ.get("PIP_CONFIG_FILE", "")
        if chosen == os.devnull:
            return ""
        site = (self.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
        user = self.environ.get("XDG_CONFIG_HOME") or self.home / ".config"
        files = [f"{directory}/pip/pip.conf" for directory in site] + ["/etc/pip.conf"]
        files += [chosen] if chosen else [f"{self.home}/.pip/pip.conf", f"{user}/pip/pip.conf"]
        config = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#", ";"))
        try:
            config.read(files, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError):
            # The parser's own message quotes the line, which may hold a password.
            raise GussetError("A pip.conf is malformed. `pip config debug` shows which.") from None
        for section in ("install", "global"):
            for spelling in (name, name.replace("-", "_")):
                if value := config.get(section, spelling, fallback="").strip():
                    return value
        return ""

    def _condarc_alias(self) -> str:
        path = Path(self.environ.get("CONDARC") or self.home / ".condarc")
        content = path.read_bytes() if path.is_file() else b""
        wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = content.decode("utf-16" if wide else "utf-8-sig", "replace")
        # There is no YAML parser before the first install.
        text = re.sub(r"(^|\s)#[^\r\n]*", r"\1", text)
        match = re.search(r"""\bchannel_alias["']?\s*:\s*["']?([^\s"',}]*)""", text)
        # An empty value is followed by the next key.
        if not match or match[1] in ("", "null", "~") or match[1].endswith(":"):
            return ""
        if not match[1].startswith(("https://", "http://", "file:")):
            raise GussetError(
                f"`channel_alias` in {path} does not start with https://, http:// or file://. "
                "Correct it, or set [gusset].conda_channel."
            )
        return match[1]


def _index_built_into_pip() -> str:
    """Gusset names no registry. It asks pip, or the copy of pip that Python keeps for venvs."""
    if importlib.util.find_spec("pip") is None:
        stdlib = Path(os.__file__).parent
        for directory in (stdlib / "ensurepip/_bundled", Path("/usr/share/python-wheels")):
            sys.path.extend(map(str, directory.glob("pip-*.whl")))
    try:
        return str(importlib.import_module("pip._internal.models.index").PyPI.simple_url)
    except (ImportError, AttributeError):
        raise GussetError(
            f"No package index is configured, and {sys.executable} has no pip to take the default "
            "from. Set PIP_INDEX_URL to the URL of your index, or install pip."
        ) from None
