"""Fetches a modern Python and the libraries of `store/` by hash, and runs launcher/install.py.

Usage: bootstrap.py LOCK_DIRECTORY RUNTIME. It runs on the machine's Python, 3.9 or later, and
imports nothing of Gusset. Keep the settings that it reads in step with store/network/machine.py.
"""

import base64
import configparser
import fcntl
import hashlib
import html
import json
import netrc
import os
import pkgutil
import re
import shutil
import ssl
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from urllib import request
from urllib.parse import quote, unquote, urljoin, urlsplit

LIBRARIES = ("installer", "isal", "py-rattler", "pyyaml", "urllib3")
# Python 3.9 has no zstd. This is the last py-rattler that it can load, to unpack conda packages.
UNPACKERS = {
    "linux-amd64": (
        "py_rattler-0.25.0-cp38-abi3-manylinux_2_17_x86_64.manylinux2014_x86_64.whl",
        "b642304155f492c7dd3eb772df5e8e97942bff445ab8e343dc7a173e3efbfcf1",
    ),
    "linux-arm64": (
        "py_rattler-0.25.0-cp38-abi3-manylinux_2_28_aarch64.whl",
        "4520a66fa8d27d07e544275f76a3eef04e58ba83c37e505f6c2a5511837480ff",
    ),
}
PLATFORM = "linux-arm64" if os.uname().machine == "aarch64" else "linux-amd64"
NEEDLESS = ("libpython", "ncurses", "readline", "tk", "tzdata")  # To the temporary Python.
MOST_BYTES = 128_000_000
MIRROR_SETTINGS = "pip's index, conda's channel_alias and the PANTS_GUSSET_ variables"

tls_context = cache(ssl.create_default_context)


class SetupError(Exception):
    """A problem that the user can mend. Its message shows no more of a URL than the host."""


def variable(*names: str) -> str:
    return next(filter(None, map(os.environ.get, names)), "")


def read_text(name: str) -> str:
    path = Path(os.path.expanduser(name))
    try:
        return path.read_text("utf-8-sig") if os.access(path, os.R_OK) else ""
    except UnicodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def netrc_logins() -> dict[str, str]:
    path = os.path.expanduser(variable("NETRC") or "~/.netrc")
    try:
        hosts = netrc.netrc(path).hosts if os.access(path, os.R_OK) else {}
    except (netrc.NetrcParseError, UnicodeError):  # Their text may quote a password.
        fix = "Correct it, and save it as UTF-8 without a BOM."
        raise SetupError(f"{path} is malformed, or is not plain UTF-8. {fix}") from None
    return {host.lower(): f"{entry[0]}:{entry[2] or ''}" for host, entry in hosts.items()}


def pip_setting(name: str) -> str:
    chosen, user = variable("PIP_CONFIG_FILE"), variable("XDG_CONFIG_HOME") or "~/.config"
    site = [f"{d}/pip/pip.conf" for d in (variable("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
    own = [chosen] if chosen else ["~/.pip/pip.conf", f"{user}/pip/pip.conf"]
    config = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#", ";"))
    for file in [*site, "/etc/pip.conf", *own] if chosen != os.devnull else []:
        try:
            config.read_string(read_text(file))
        except configparser.Error:  # Its text may quote a password.
            raise SetupError(f"{file} is malformed. Correct it.") from None
    keys = [(part, key) for part in ("install", "global") for key in (name, name.replace("-", "_"))]
    return next(filter(None, (config.get(*key, fallback="").strip() for key in keys)), "")


def pips_index() -> str:
    url = variable("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL") or pip_setting("index-url")
    shared = Path("/usr/share").glob("python*-wheels")  # Debian's place, and Red Hat's.
    for place in (Path(os.__file__).with_name("ensurepip"), *shared):
        sys.path += map(str, place.rglob("pip-*.whl"))
    with suppress(ImportError):
        return url or str(pkgutil.resolve_name("pip._internal.models.index:PyPI.simple_url"))
    raise SetupError("No package index is known. Install python3-pip, or set PIP_INDEX_URL.")


@cache
def conda_channel() -> str:
    import rattler
    import yaml

    channel, alias = variable("PANTS_GUSSET_CONDA_CHANNEL"), variable("CONDA_CHANNEL_ALIAS")
    condarc = read_text(path := variable("CONDARC") or "~/.condarc")
    try:
        if not channel and not alias and "channel_alias" in condarc:
            alias = dict(yaml.safe_load(condarc) or {}).get("channel_alias", "")
    except (yaml.YAMLError, ValueError):
        raise SetupError(f"{path} is malformed. Correct it, with plain spaces.") from None
    default = rattler.Channel("conda-forge").base_url
    return channel or (f"{str(alias).rstrip('/')}/conda-forge" if alias else default)


def certificates() -> str:
    chosen = variable("PIP_CERT", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
    chosen = chosen or os.path.expanduser(pip_setting("cert"))
    path = Path(os.path.expanduser(chosen))
    if chosen and not (path.is_file() and b"CERTIFICATE-----" in path.read_bytes()):
        raise SetupError(f"The certificate bundle {chosen} is missing, or is not in PEM format.")
    usual = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
    built_in = ssl.get_default_verify_paths().cafile or ""
    return chosen or next(filter(os.path.isfile, usual), built_in)


class Logins(request.BaseHandler):
    """Gives each request, redirected or not, the password that is for its own server."""

    def __init__(self, mirror: str) -> None:
        self.mirror, self.netrc = urlsplit(mirror), netrc_logins()

    def http_request(self, outgoing: request.Request) -> request.Request:
        url, own = urlsplit(outgoing.full_url), self.mirror
        login = self.netrc.get(url.hostname or "")
        port = 443 if own.scheme == "https" else 80
        if own.username and len({(u.scheme, u.hostname, u.port or port) for u in (url, own)}) == 1:
            login = unquote(f"{own.username}:{own.password or ''}")
        if login:
            encoded = base64.b64encode(login.encode()).decode()
            outgoing.add_unredirected_header("Authorization", f"Basic {encoded}")
        return outgoing

    https_request = http_request


def opener(mirror: str) -> request.OpenerDirector:
    known, pips = request.getproxies(), pip_setting("proxy")
    proxies = {scheme: pips or known.get(scheme, known.get("all")) for scheme in ("http", "https")}
    tls = tls_context(cafile=certificates(), capath=os.getenv("SSL_CERT_DIR"))
    return request.build_opener(
        request.ProxyHandler({scheme: proxy for scheme, proxy in proxies.items() if proxy}),
        request.HTTPSHandler(context=tls),
        Logins(mirror),
    )


def get(mirror: str, path: str, link: str = "") -> tuple[str, bytes]:
    """Return the final URL and the body of `path` on a mirror, or of the mirror's link to it."""
    if (parts := urlsplit(mirror)).scheme not in ("https", "http", "file"):
        raise SetupError(f"A mirror's URL does not start with https://. Check {MIRROR_SETTINGS}.")
    host = f"{parts.hostname}:{parts.port}" if parts.port else parts.hostname or parts.path
    url = link or parts._replace(path=f"{parts.path.rstrip('/')}/{path}").geturl()
    url = re.sub(r"//[^/?]*@", "//", url, count=1)
    for pause in (0.5, 1, 2, 0):
        try:
            with opener(mirror).open(url, timeout=120) as response:
                body = bytearray()
                while chunk := response.read(2**20):
                    body += chunk
                    if len(body) > MOST_BYTES:
                        raise SetupError(f"{host} sent over 128 MB for {path}. Use a sound mirror.")
                if getattr(response, "length", None):
                    raise IncompleteRead(b"", response.length)
                return response.url, bytes(body)
        except (OSError, IncompleteRead) as error:
            cause = str(error)
            if getattr(error, "code", None) in (401, 403, 404):
                break
            time.sleep(pause)
    raise SetupError(
        f"Could not download {path} from {host}: {cause}.\n"
        f"Check the network, SSL_CERT_FILE, and the URLs and passwords in {MIRROR_SETTINGS}."
    )


def from_index(index: str, filename: str) -> bytes:
    project = filename.partition("-")[0].replace("_", "-").lower()
    url, body = get(index, f"{project}/index.html" if index[:5] == "file:" else f"{project}/")
    page = html.unescape(body.decode(errors="replace"))  # It is HTML or JSON.
    if base := re.search(r"""<base href=["']([^"']*)""", page):
        url = urljoin(url, base[1])
    for link in re.findall(r"""(?:href=|"url":)\s*["']\s*([^"'#]*[^"'#\s])""", page):
        if unquote(urlsplit(link).path).endswith(filename):
            return get(index, filename, quote(urljoin(url, link), safe="%/:?&=@+,;~[]"))[1]
    raise SetupError(f"The package index lacks {filename}. Point PIP_INDEX_URL at one that has it.")


def from_channel(path: str) -> bytes:
    return get(conda_channel(), path)[1]


def from_indexes(filename: str) -> bytes:
    if chosen := variable("PANTS_GUSSET_INDEX_URL"):
        try:
            return from_index(chosen, filename)
        except SetupError as error:  # It need not have Gusset's own packages.
            os.environ["PANTS_GUSSET_INDEX_URL"] = ""
            print(f"{error}\nTrying pip's index instead.", file=sys.stderr)
    return from_index(pips_index(), filename)


def install(locks: Path, store: Path, work: Path, runtime: str) -> int:
    def fetch(name: str, sha256: str, download: Callable[[str], bytes]) -> Path:
        """Return a copy of a pinned file. The store keeps it too, for repairs with no network."""
        blob, copy = store / "blobs" / sha256, work / os.path.basename(name)
        if not blob.exists() or hashlib.sha256(content := blob.read_bytes()).hexdigest() != sha256:
            if hashlib.sha256(content := download(name)).hexdigest() != sha256:
                raise SetupError(
                    f"Hash mismatch: {name} is not what is pinned. Use a sound mirror."
                )
            (work / sha256).write_bytes(content)
            (work / sha256).chmod(0o444)
            (work / sha256).replace(blob)
        copy.write_bytes(content)
        return copy

    def unpack(name: str) -> None:
        filename, sha256 = wheels[name]
        shutil.unpack_archive(fetch(filename, sha256, from_indexes), site, "zip")

    text = (locks / f"{PLATFORM}.txt").read_text()
    pins = re.findall(r"(?m)^(\S+)==.*\s+--hash=sha256:(\w+)\s+# file: (\S+)", text)
    wheels = {name: (filename, sha256) for name, sha256, filename in pins}
    packages = json.loads((locks / f"python-{PLATFORM}.json").read_bytes())["pins"]["packages"]
    minor = next(pin["version"].rpartition(".")[0] for pin in packages if pin["name"] == "python")
    site, pool = work / f"python/lib/python{minor}/site-packages", ThreadPoolExecutor(8)
    site.mkdir(parents=True)
    # This goes first and alone, since a wrong password that is tried for each can lock an account.
    shutil.unpack_archive(fetch(*UNPACKERS[PLATFORM], from_indexes), work / "unpacker", "zip")
    libraries = {name: pool.submit(unpack, name) for name in LIBRARIES}
    libraries["pyyaml"].result()  # For conda's settings.
    sys.path[:0] = [str(work / "unpacker"), str(site)]
    from rattler.package_streaming import extract

    paths = pool.map(lambda p: fetch(p["path"], p["sha256"], from_channel), packages)
    for pin, path in zip(packages, paths):
        if pin["name"] not in NEEDLESS:
            extract(path, work / "python")
    for library in libraries.values():
        library.result()
    script = Path(__file__).with_name("launcher") / "install.py"
    environ = {**os.environ, "SSL_CERT_FILE": certificates()}
    return subprocess.call([work / "python/bin/python", "-IB", script, runtime], env=environ)


def main(locks: Path, runtime: Path) -> int:
    store, work = runtime.parents[1], runtime.parents[1] / ".gusset-bootstrap"
    for name in ("blobs", "locks"):
        (store / name).mkdir(parents=True, exist_ok=True)
    before = runtime.exists() and runtime.stat().st_ino
    with (store / "locks/bootstrap").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if runtime.exists() and runtime.stat().st_ino != before:
            return 0  # Another launcher has just installed it.
        print(f"Setting up Gusset in {store}, once.", file=sys.stderr)
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir(exist_ok=True)
        try:
            return install(locks, store, work, runtime.name)
        finally:
            shutil.rmtree(work, ignore_errors=True)


if __name__ == "__main__":
    status, problem = 1, ""
    try:
        status = main(Path(sys.argv[1]), Path(sys.argv[2]))
    except KeyboardInterrupt:
        status = 130
        print("Interrupted. The next run carries on from here.", file=sys.stderr)
    except SetupError as error:
        problem = str(error)
    except (KeyError, ValueError, HTTPException):
        problem = f"A mirror's URL or the lock {sys.argv[1]} is malformed. Correct or restore it."
    except Exception as error:  # py-rattler's errors have no common class.
        problem = f"{error}.\nCheck that the store has room and is writable, or set GUSSET_CACHE."
    if problem:
        print(f"Gusset cannot set up: {problem}", file=sys.stderr)
    os._exit(status)  # Do not wait for the downloads in flight.
