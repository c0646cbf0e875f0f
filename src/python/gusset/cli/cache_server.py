"""`./gusset cache serve`: BuildGrid, from its own lock."""

from __future__ import annotations

import base64
import hmac
import ipaddress
import json
import os
import secrets
import socket
import ssl
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from gusset.errors import GussetError
from gusset.launcher import install
from gusset.stacks import own_locks
from gusset.store.environments import ensure_environment
from gusset.store.files import write_atomically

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
caches: [!lru-action-cache &results {{storage: *blobs, max-cached-refs: 1000000}}]
instances:
  - name: {instance}
    services:
      - !action-cache {{cache: *results}}
      - !cas {{storage: *blobs}}
      - !bytestream {{storage: *blobs}}
"""


def declare(parser: ArgumentParser) -> None:
    """Run a remote cache for a trial or a small team. A restart forgets its results."""
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="any but loopback needs TLS and --tokens (%(default)s)")
    add("--port", type=int, default=50051, help="(%(default)s)")
    add("--directory", type=Path, help="for its files (`server`, beside the store)")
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
    fetcher = install.outside_pants()
    environment = own_locks.environment("buildgrid", ["buildgrid"])
    install.download(fetcher, environment)
    venv = ensure_environment(fetcher, environment)

    os.umask(0o077)
    directory = (options.directory or fetcher.store.root.with_name("server")).absolute()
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
    }
    config = _CONFIG.format(**{k: json.dumps(v, ensure_ascii=False) for k, v in values.items()})
    write_atomically({directory / "server.yaml": config.encode()})
    print(
        f"Serving from {directory}. A restart keeps the blobs there but forgets every result.\n"
        "Give Pants: --remote-cache-read --remote-cache-write "
        f"--remote-store-address=grpc{'s' * bool(options.tls_cert)}://{address} "
        f"--remote-instance-name={_INSTANCE}"
        + f"\nThe tokens are read.token and write.token there, good for {_TOKEN_DAYS} days."
        * options.tokens,
        flush=True,
    )
    python = venv / "bin/python"
    os.execv(python, [python, "-I", venv / "bin/bgd", "server", "start", directory / "server.yaml"])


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
        if not (
            ipaddress.ip_address(address[0]).is_loopback or (options.tls_cert and options.tokens)
        ):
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
    """JSON Web Tokens. Earlier ones hold until they expire, or `signing.key` is deleted."""
    key_file, rules_file = directory / "signing.key", directory / "access.json"
    key = key_file.read_bytes() if key_file.exists() else secrets.token_hex(32).encode()
    rules = [{"subject": "write$"}, {"subject": "read$", "requests": _READS}]
    files = {key_file: key, rules_file: json.dumps({_INSTANCE: {"allow": rules}}).encode()}
    for role in ("read", "write"):
        claims = {"sub": role, "exp": int(time.time()) + _TOKEN_DAYS * 86400}
        parts = ({"alg": "HS256", "typ": "JWT"}, claims)
        signed = b".".join(_base64(json.dumps(part).encode()) for part in parts)
        files[directory / f"{role}.token"] = b"%s.%s" % (
            signed,
            _base64(hmac.digest(key, signed, "sha256")),
        )
    write_atomically(files)
    return {
        "method": "jwt",
        "algorithm": "hs256",
        "secret": str(key_file),
        "acl-config": str(rules_file),
    }


def _base64(content: bytes) -> bytes:
    return base64.urlsafe_b64encode(content).rstrip(b"=")
