"""`./gusset cache serve`, which runs BuildGrid and Valkey from their own locks."""

import base64
import hmac
import ipaddress
import json
import os
import secrets
import socket
import ssl
import subprocess
import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from gusset.cli import arguments, cache_services
from gusset.errors import GussetError
from gusset.files import size_text, write_atomically
from gusset.launcher import install
from gusset.model.stacks import own_locks
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.pins import CondaPackage
from gusset.store.context import Context
from gusset.store.install.environments import ensure_environment
from gusset.store.install.interpreters import ensure_program
from gusset.store.layout import Store

_INSTANCE = "main"
_TOKEN_DAYS = 365
_READS = [
    "GetCapabilities",
    "GetActionResult",
    "FindMissingBlobs",
    "BatchReadBlobs",
    "GetTree",
    "Read",
]
# Every value is filled in as JSON, which is YAML.
_CONFIG = """\
server: [!channel {channel}]
authorization: {authorization}
monitoring: {{enabled: false}}
thread-pool-size: 200
storages: [!disk-storage &blobs {{path: {blobs}}}]
connections: [!redis-connection &valkey {valkey}]
caches: [!redis-action-cache &results {{storage: *blobs, redis: *valkey}}]
instances:
  - name: {instance}
    services:
      - !action-cache {{cache: *results}}
      - !cas {{storage: *blobs}}
      - !bytestream {{storage: *blobs}}
"""
# Each change reaches the kernel before it is acknowledged. 256 MB hold over a million results.
_VALKEY_CONFIG = """\
bind 127.0.0.1
port {port}
requirepass {password}
dir {directory}
logfile valkey.log
save ""
appendonly yes
maxmemory 256mb
maxmemory-policy allkeys-lru
"""


def declare(parser: ArgumentParser) -> None:
    """Run a remote cache for a trial or a small team."""
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="any but loopback needs TLS and --tokens (%(default)s)")
    add("--port", type=int, default=50051, help="(%(default)s)")
    add("--directory", type=Path, help="for its files (`server`, beside the store)")
    add(
        "--max-size",
        type=arguments.size,
        default="50GB",
        metavar="SIZE",
        help="of its blobs (50GB)",
    )
    add("--tls-cert", type=Path, metavar="FILE", help="the server's certificate chain, as PEM")
    add("--tls-key", type=Path, metavar="FILE", help="its private key, as PEM")
    add(
        "--tokens",
        action="store_true",
        help="require a token, and write one to read and one to write",
    )
    parser.set_defaults(run=_serve)


def _serve(root: Path, options: Namespace) -> int:
    address = _checked_address(options)
    context = install.outside_pants()
    environment = own_locks.environment("buildgrid", ["buildgrid", "redis"])
    install.download(context, environment)
    venv = ensure_environment(context, environment)

    os.umask(0o077)
    directory = (options.directory or context.store.root.with_name("server")).absolute()
    (directory / "results").mkdir(parents=True, exist_ok=True)
    if not Store(directory).claim("server"):
        raise GussetError(
            f"Another server is using {directory}. Stop it, or choose another --directory."
        )
    cache_services.delete_unfinished(directory / "blobs")
    valkey, connection = _start_valkey(context, directory / "results")
    channel: dict[str, object] = {"address": address, "insecure-mode": not options.tls_cert}
    if options.tls_cert:
        channel["credentials"] = {
            "tls-server-cert": str(options.tls_cert.absolute()),
            "tls-server-key": str(options.tls_key.absolute()),
        }
    values = {
        "channel": channel,
        "authorization": _issue_tokens(directory) if options.tokens else {"method": "none"},
        "blobs": str(directory / "blobs"),
        "instance": _INSTANCE,
        "valkey": connection,
    }
    config = _CONFIG.format(**{k: json.dumps(v, ensure_ascii=False) for k, v in values.items()})
    write_atomically({directory / "server.yaml": config.encode()})
    scheme = "grpcs" if options.tls_cert else "grpc"
    print(
        f"Serving from {directory}, with up to {size_text(options.max_size)} of blobs.\n"
        "Give Pants: --remote-cache-read --remote-cache-write "
        f"--remote-store-address={scheme}://{address} --remote-instance-name={_INSTANCE}"
    )
    if options.tokens:
        print(f"The tokens are read.token and write.token there, good for {_TOKEN_DAYS} days.")
    sys.stdout.flush()
    python, script = venv / "bin/python", venv / "bin/bgd"
    server = cache_services.start(
        [python, "-I", script, "server", "start", directory / "server.yaml"]
    )
    return cache_services.supervise([server, valkey], directory / "blobs", options.max_size)


def _start_valkey(
    context: Context, directory: Path
) -> tuple[subprocess.Popen[bytes], dict[str, object]]:
    """Return its process, and how BuildGrid reaches it: only by TCP, hence the password."""
    lock = Lock.read(own_locks.LOCKS["valkey"], own_locks.home())
    pins = lock.json(own_locks.PROGRAM_FILE, tuple[CondaPackage, ...])
    program = ensure_program(context, "Valkey", pins) / "bin/valkey-server"
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port, password = unused.getsockname()[1], secrets.token_hex(32)
    place = json.dumps(str(directory), ensure_ascii=False)
    config = _VALKEY_CONFIG.format(port=port, password=password, directory=place)
    write_atomically({directory / "valkey.conf": config.encode()})
    process = cache_services.start([program, directory / "valkey.conf"])
    cache_services.wait_for_port(process, port, directory / "valkey.log")
    return process, {"host": "127.0.0.1", "port": port, "password": password}


def _checked_address(options: Namespace) -> str:
    if bool(options.tls_cert) != bool(options.tls_key):
        raise GussetError("Give both --tls-cert and --tls-key, or neither.")
    if options.tls_cert:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                options.tls_cert, options.tls_key, ""
            )
        except OSError as error:
            raise GussetError(
                f"--tls-cert and --tls-key must be a PEM certificate and its unencrypted key: "
                f"{error}"
            ) from None
    host, port = options.host, options.port
    try:
        if not 0 < port < 65536:
            raise OSError(0, "there is no such port")
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        is_protected = options.tls_cert and options.tokens
        if not (is_protected or ipaddress.ip_address(address[0]).is_loopback):
            raise GussetError(
                "Whoever can write to a cache decides which tests pass and what built wheels hold. "
                f"To listen on {host}, add --tokens, --tls-cert and --tls-key."
            )
        # gRPC would silently share a port with another server.
        socket.create_server(address, family=family).close()
    except OSError as error:
        raise GussetError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _issue_tokens(directory: Path) -> dict[str, str]:
    """Write JSON Web Tokens. Earlier ones hold until they expire, or `signing.key` is deleted."""
    key_file, rules_file = directory / "signing.key", directory / "access.json"
    key = key_file.read_bytes() if key_file.exists() else secrets.token_hex(32).encode()
    rules = [{"subject": "write$"}, {"subject": "read$", "requests": _READS}]
    files = {key_file: key, rules_file: json.dumps({_INSTANCE: {"allow": rules}}).encode()}
    for role in ("read", "write"):
        claims = {"sub": role, "exp": int(time.time()) + _TOKEN_DAYS * 86400}
        parts = ({"alg": "HS256", "typ": "JWT"}, claims)
        signed = b".".join(_base64(json.dumps(part).encode()) for part in parts)
        signature = _base64(hmac.digest(key, signed, "sha256"))
        files[directory / f"{role}.token"] = b".".join([signed, signature])
    write_atomically(files)
    return {
        "method": "jwt",
        "algorithm": "hs256",
        "secret": str(key_file),
        "acl-config": str(rules_file),
    }


def _base64(content: bytes) -> bytes:
    return base64.urlsafe_b64encode(content).rstrip(b"=")
