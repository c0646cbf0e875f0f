"""A file server and a package index on loopback, which count what they send and can misbehave."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

from gusset.model.stacks.pins import canonical_name


class _Server(ThreadingHTTPServer):
    # uv opens 50 connections at once, and each one past the backlog waits a second or more.
    request_queue_size = 256


class FileServer:
    def __init__(self, *, login=None, ranges=True, tls=None):
        self.files = {}
        self.requests = []
        self.sent = 0
        self.login, self.ranges = login, ranges
        # For a path, what goes wrong on its next requests: "truncate", or an HTTP status.
        self.faults = {}
        self.redirects = {}
        self.challenge = 'Basic realm="test"'
        self.headers = {}
        self.before_reply = lambda path: None
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._scheme = "https" if tls else "http"
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self._server.owner = self
        self._server.handle_error = lambda *_: None  # Clients hang up on purpose.
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def origin(self):
        return f"{self._scheme}://127.0.0.1:{self._server.server_port}"

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, path, headers):
        """A subclass may return a whole reply: a status, headers and a body."""

    def lookup(self, path):
        return self.files.get(path), "application/octet-stream"


class Index(FileServer):
    def __init__(self, *wheels, prefix="", html=False, hashes=True, **options):
        super().__init__(**options)
        self._prefix, self._html, self._hashes = prefix, html, hashes
        self._projects = {}
        self.add(*wheels)

    @property
    def url(self):
        user = f"{self.login}@" if self.login else ""
        return f"{self.origin.replace('//', f'//{user}')}{self._prefix}/simple"

    def add(self, *wheels, uploaded="2020-01-01T00:00:00Z"):
        for wheel in wheels:
            self.files[self.path_of(wheel)] = wheel.content
            self._projects.setdefault(canonical_name(wheel.name), {})[wheel.filename] = {
                "filename": wheel.filename,
                "url": f"../../files/{quote(wheel.filename)}",
                "hashes": {"sha256": hashlib.sha256(wheel.content).hexdigest()}
                if self._hashes
                else {},
                "upload-time": uploaded,
            }

    def catalog(self):
        """All that its pages list, as text."""
        return json.dumps(self._projects, sort_keys=True)

    def path_of(self, wheel):
        return f"{self._prefix}/files/{wheel.filename}"

    def downloads(self):
        return [path.rpartition("/")[2] for path, _ in self.requests if "/files/" in path]

    def lookup(self, path):
        match = re.fullmatch(rf"{re.escape(self._prefix)}/simple/([^/]+)/", path)
        if not match or match[1] not in self._projects:
            return super().lookup(path)
        files = list(self._projects[match[1]].values())
        if not self._html:
            page = {"meta": {"api-version": "1.0"}, "name": match[1], "files": files}
            return json.dumps(page).encode(), "application/vnd.pypi.simple.v1+json"
        links = [
            f'<a href="{file["url"]}{"".join(f"#{k}={v}" for k, v in file["hashes"].items())}">'
            f"{file['filename']}</a>"
            for file in files
        ]
        return f"<html><body>{''.join(links)}</body></html>".encode(), "text/html"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        owner, path = self.server.owner, unquote(urlsplit(self.path).path)
        owner.requests.append((path, self.headers))
        owner.before_reply(path)
        fault = owner.faults[path].pop(0) if owner.faults.get(path) else None
        if not isinstance(fault, int) and (reply := owner.answer(path, self.headers)):
            return self._reply(*reply, truncate=fault == "truncate")
        body, content_type = owner.lookup(path)
        expected = owner.login and f"Basic {base64.b64encode(owner.login.encode()).decode()}"
        if expected and self.headers["Authorization"] != expected:
            return self._reply(401, {"WWW-Authenticate": owner.challenge})
        if path in owner.redirects:
            return self._reply(302, {"Location": owner.redirects[path]})
        if isinstance(fault, int) or body is None:
            return self._reply(fault or 404, {})
        status, headers = 200, {"Content-Type": content_type, **owner.headers}
        if owner.ranges:
            headers["Accept-Ranges"] = "bytes"
            if span := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers["Range"] or ""):
                start = int(span[1]) if span[1] else max(0, len(body) - int(span[2]))
                end = min(int(span[2]) + 1, len(body)) if span[1] and span[2] else len(body)
                headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(body)}"
                status, body = 206, body[start:end]
        return self._reply(status, headers, body, truncate=fault == "truncate")

    do_HEAD = do_GET

    def _reply(self, status, headers, body=b"", truncate=False):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            body = body[: len(body) // 2] if truncate else body
            self.server.owner.sent += len(body)
            self.wfile.write(body)

    def log_message(self, *_):
        pass
