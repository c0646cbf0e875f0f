"""Where this machine gets packages: the user's options first, then its clients' own settings."""

import configparser
import json
import os
import pkgutil
import re
import socket
import sys
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from gusset.errors import GussetError, choices
from gusset.files import decode_text
from gusset.model import handoff
from gusset.model.machine import MachineSettings

if TYPE_CHECKING:
    from gusset.store.network.project_indexes import ProjectIndex

_SYSTEM_CERTIFICATES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")


class Machine(MachineSettings):
    """Works out indexes, proxies and certificates from the settings."""

    @cached_property
    def environ(self) -> dict[str, str]:
        return dict(self.variables)

    @cached_property
    def user_environ(self) -> dict[str, str]:
        """All the user's variables, secrets included. In a run of Pants, a socket serves them."""
        if not self.handoff:
            return dict(os.environ)
        with socket.socket(socket.AF_UNIX) as client:
            with handoff.socket_address(Path(self.handoff)) as address:
                client.connect(address)
            with client.makefile("rb") as stream:
                return dict(json.load(stream))

    @cached_property
    def container_environ(self) -> dict[str, str]:
        """The variables for Docker, podman and credential helpers."""
        return {**self.client_environ(), **dict(self.container_variables)}

    @cached_property
    def home(self) -> Path:
        return Path(self.environ.get("HOME") or os.path.expanduser("~"))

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
        """Return the URL of an index in [gusset].indexes, or of a project's by its label."""
        indexes = dict(self.indexes_option)
        if "#" in name:
            from gusset.store.network import project_indexes  # Few processes need TOML.

            return self.project_index_url(project_indexes.labelled(Path(self.build_root), name))
        if name not in indexes:
            raise GussetError(
                f"{user} uses the index {name!r}, which is not in [gusset].indexes. Add "
                f'indexes = {{ "{name}" = "URL" }} under [gusset] in pants.toml. '
                f"{choices(name, indexes)}"
            )
        return self._with_login(name, indexes[name])

    def project_index_url(self, index: "ProjectIndex") -> str:
        """Return where this machine reaches a project's index. It may have a mirror of it."""
        if is_public(index.declared):
            return self.index_url
        url = dict(self.indexes_option).get(index.name, index.declared)
        if "://" not in url:
            return Path(self.build_root, os.path.dirname(index.file), url).resolve().as_uri()
        return self._with_login(index.name, url)

    def _with_login(self, name: str, url: str) -> str:
        """Add the login that uv's variables have for an index."""
        prefix = f"UV_INDEX_{re.sub(r'[^A-Z0-9]', '_', name.upper())}"
        login = [self.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD")]
        parts = urlsplit(url)
        if not any(login) or parts.username:
            return url
        userinfo = ":".join(quote(part, safe="") for part in login)
        return parts._replace(netloc=f"{userinfo}@{parts.netloc}").geturl()

    def git_location(self, url: str) -> str:
        """Return a git URL as it is, and a relative path as taken from the build root."""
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
        """The proxy for each scheme, and under "no" the hosts that need none. Lower case wins."""
        found = {
            name.lower().removesuffix("_proxy"): value
            for name, value in sorted(self.variables)
            if name.lower().endswith("_proxy") and value
        }
        if "all" in found:
            found = {"http": found["all"], "https": found["all"], **found}
        if proxy := self._pip_setting("proxy"):
            found.update(http=proxy, https=proxy)
        return found

    def client_environ(self) -> dict[str, str]:
        """Return the same network settings, as uv, git and py-rattler read them."""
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
        for file in files:
            try:
                with suppress(OSError):
                    config.read_string(decode_text(Path(file).read_bytes(), file))
            except configparser.Error:  # Its text quotes the line, which may hold a password.
                raise GussetError(f"{file} is malformed. Correct it.") from None
        for section in ("install", "global"):
            for spelling in (name, name.replace("-", "_")):
                if value := config.get(section, spelling, fallback="").strip():
                    return value
        return ""

    def _condarc_alias(self) -> str:
        path = Path(self.environ.get("CONDARC") or self.home / ".condarc")
        text = decode_text(path.read_bytes(), str(path)) if path.is_file() else ""
        if "channel_alias" not in text:
            return ""
        import yaml

        try:
            settings = dict(yaml.safe_load(text) or {})
        except (yaml.YAMLError, ValueError, TypeError):  # Their text may quote a password.
            raise GussetError(f"{path} is malformed. Correct it, with plain spaces.") from None
        alias = str(settings.get("channel_alias") or "")
        if alias and not alias.startswith(("https://", "http://", "file:")):
            raise GussetError(
                f"`channel_alias` in {path} does not start with https://, http:// or file://. "
                "Correct it, or set [gusset].conda_channel."
            )
        return alias


def is_public(url: str) -> bool:
    """Say whether a project's index is the one that clients use by default."""
    return url.rstrip("/") in ("", _index_built_into_pip().rstrip("/"))


@cache
def _index_built_into_pip() -> str:
    """Ask the pip that Python keeps for venvs for its default, since Gusset names no registry."""
    sys.path += map(str, Path(os.__file__).parent.glob("ensurepip/_bundled/pip-*.whl"))
    return str(pkgutil.resolve_name("pip._internal.models.index:PyPI.simple_url"))
