"""A real registry with any kind of login, and a proxy in front of it that counts and misbehaves."""

import base64
import http.client
import json
import os
import re
import socket
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from tests.support.tools import free_port, require

USER, PASSWORD = "tester", "canary-Pa55:word"
REFRESH_TOKEN = "canary-refresh-token"
_BCRYPT = "$2b$04$NhRkfgV4YjkuOWimHKvv7OC/u5GIdXLAYvq2.4IObf2UIIYsMueaa"


def start_server(command, log, ready):
    with log.open("w") as file:
        environ = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
        process = subprocess.Popen(command, env=environ, stdout=file, stderr=file)
    deadline = time.monotonic() + 60
    while not ready():
        if process.poll() is not None or time.monotonic() > deadline:
            process.kill()
            raise AssertionError(f"{command[0]} did not start:\n{log.read_text()}")
        time.sleep(0.02)
    return process


def docker_config(directory, address, password=PASSWORD):
    """Log in as `docker login` does. Returns the variable that points at the login."""
    auth = base64.b64encode(f"{USER}:{password}".encode()).decode()
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "config.json").write_text(json.dumps({"auths": {address: {"auth": auth}}}))
    return {"DOCKER_CONFIG": str(directory)}


class Registry:
    """`auth` is None, "basic" or "token". With `tls`, trust `certificate`."""

    def __init__(self, directory, *, auth=None, tls=False):
        self.directory, self.port = directory, free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.certificate, key = directory / "certificate.pem", directory / "key.pem"
        self.tokens = None
        directory.mkdir()
        config = {
            "version": "0.1",
            "log": {"level": "error", "accesslog": {"disabled": True}},
            "storage": {"filesystem": {"rootdirectory": str(directory)}},
            "http": {"addr": self.address, "relativeurls": not tls},
        }
        if tls or auth == "token":
            command = [require("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
            command += ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
            command += ["-keyout", key, "-out", self.certificate]
            subprocess.run(command, check=True, capture_output=True)
        if tls:
            config["http"]["tls"] = {"certificate": str(self.certificate), "key": str(key)}
        if auth == "basic":
            (directory / "htpasswd").write_text(f"{USER}:{_BCRYPT}\n")
            config["auth"] = {"htpasswd": {"realm": "test", "path": str(directory / "htpasswd")}}
        if auth == "token":
            self.tokens = TokenServer(self.certificate, key, tls)
            names = {"service": "registry", "issuer": "tests"}
            trust = {"realm": self.tokens.url, "rootcertbundle": str(self.certificate)}
            config["auth"] = {"token": {**names, **trust}}
        (directory / "config.yml").write_text(json.dumps(config))
        command = [require("docker-registry"), "serve", directory / "config.yml"]
        self._process = start_server(command, directory / "log", self._listens)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def tags(self, repository):
        """The digest at each tag, read from the registry's own files."""
        root = self.directory / "docker/registry/v2/repositories" / repository
        links = root.glob("_manifests/tags/*/current/link")
        return {link.parents[1].name: link.read_text() for link in links}

    def blob(self, digest):
        return self.directory / f"docker/registry/v2/blobs/sha256/{digest[7:9]}/{digest[7:]}/data"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._process.kill()
        self._process.wait()
        if self.tokens:
            self.tokens.stop()


class _Server:
    def __init__(self, context=None):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        if context:
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self._server.owner = self
        self._server.handle_error = lambda *_: None  # Either side hangs up on purpose.
        self.address = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class TokenServer(_Server):
    """Grants USER everything but the repository `secret`, and anyone a pull of `public/*`."""

    def __init__(self, certificate, key, tls):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        super().__init__(context if tls else None)
        self.url = f"{'https' if tls else 'http'}://{self.address}/token"
        self.lifetimes = []  # Of the next tokens, in seconds.
        self._key = key
        self._chain = [base64.b64encode(ssl.PEM_cert_to_DER_cert(certificate.read_text())).decode()]

    def answer(self, request, body):
        fields = parse_qs(body.decode() or urlsplit(request.path).query)
        login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        given = request.headers["Authorization"] or fields.get("refresh_token", [None])[0]
        if given not in (None, f"Basic {login}", REFRESH_TOKEN):
            # Some servers repeat what they were sent.
            errors = [{"code": "UNAUTHORIZED", "message": f"{given} is wrong"}]
            return 401, {}, json.dumps({"errors": errors}).encode()
        access = [
            {"type": kind, "name": name, "actions": actions.split(",") if given else ["pull"]}
            for kind, name, actions in (s.split(":") for s in " ".join(fields["scope"]).split())
            if name != "secret" and (given or name.startswith("public/"))
        ]
        expiry = int(time.time()) + (self.lifetimes.pop(0) if self.lifetimes else 600)
        claims = {"iss": "tests", "aud": "registry", "exp": expiry, "access": access}
        header = {"typ": "JWT", "alg": "RS256", "x5c": self._chain}
        signed = b".".join(_url_safe(json.dumps(part).encode()) for part in (header, claims))
        command = ["openssl", "dgst", "-sha256", "-sign", self._key]
        token = signed + b"." + _url_safe(subprocess.check_output(command, input=signed))
        return 200, {}, json.dumps({"access_token" if body else "token": token.decode()}).encode()


class Proxy(_Server):
    def __init__(self, registry):
        super().__init__()
        self._port = registry.port
        self._faults = []
        self.requests = []  # As "METHOD PATH".
        self.uploaded = self.downloaded = 0

    def fail(self, pattern, *faults):
        """The next requests that match get these, one each.

        A fault is a status, (status, headers), (status, headers, body), "drop" (hang up at once),
        "lose" (hang up after the registry has acted), "truncate" or "corrupt".
        """
        self._faults += ((pattern, fault) for fault in faults)

    def answer(self, request, body):
        line = f"{request.command} {request.path}"
        self.requests.append(line)
        self.uploaded += len(body)
        planned = next((each for each in self._faults if re.match(each[0], line)), None)
        fault = self._faults.pop(self._faults.index(planned))[1] if planned else None
        if fault == "drop":
            return None
        if isinstance(fault, (int, tuple)):
            return (fault, {}, b"") if isinstance(fault, int) else (*fault, b"")[:3]
        if fault == "corrupt" and body:
            body = body[:-1] + bytes([body[-1] ^ 1])
        upstream = http.client.HTTPConnection("127.0.0.1", self._port)
        upstream.request(request.command, request.path, body, dict(request.headers))
        response = upstream.getresponse()
        content = response.read()
        upstream.close()
        if fault == "truncate":
            content = content[: len(content) // 2]
        self.downloaded += len(content)
        return None if fault == "lose" else (response.status, dict(response.headers), content)


class _Handler(BaseHTTPRequestHandler):
    def handle_one_request(self):
        plain = not isinstance(self.connection, ssl.SSLSocket)
        if plain and self.rfile.peek(1).startswith(b"\x16"):
            self.wfile.write(b"HTTP/1.0 400 Bad Request\r\n\r\n")  # As servers answer TLS.
        else:
            super().handle_one_request()

    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if answer := self.server.owner.answer(self, body):
            status, headers, content = answer
            self.send_response_only(status)
            for name, value in {"Content-Length": len(content), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_HEAD = do_PATCH = do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


def _url_safe(content):
    return base64.urlsafe_b64encode(content).rstrip(b"=")
