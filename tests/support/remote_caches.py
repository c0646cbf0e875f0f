"""BuildGrid through `./gusset cache serve`, and a proxy that slows or hangs it."""

import socket
import subprocess
import threading
import time
from contextlib import suppress

from tests.support.stores import OUTER
from tests.support.tools import free_port, require, wait_for


class CacheServer:
    """With TLS and tokens, as a team would run it."""

    def __init__(self, repo, directory):
        self.port, self.directory = free_port(), directory / "server"
        self.certificate, key = directory / "cert.pem", directory / "key.pem"
        request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost"
        extensions = ("subjectAltName=DNS:localhost", "basicConstraints=critical,CA:FALSE")
        subprocess.run(
            [require("openssl"), *request.split(), "-out", self.certificate, "-keyout", key]
            + [word for each in extensions for word in ("-addext", each)],
            check=True,
            capture_output=True,
        )
        flags = [f"--port={self.port}", f"--directory={self.directory}", "--tokens"]
        flags += [f"--tls-cert={self.certificate}", f"--tls-key={key}"]
        self._command = [repo.root / "gusset", "cache", "serve", *flags]
        self._log = directory / "server.log"
        # Installed in the outer store, so that it is downloaded once.
        self._environ = {
            **repo.environ,
            "GUSSET_CACHE": str(OUTER.root.parent),
            "PANTS_GUSSET_INDEX_URL": "",
        }
        self.start()

    def start(self, *flags):
        with self._log.open("w") as output:
            self._process = subprocess.Popen(
                [*self._command, *flags], env=self._environ, stdout=output, stderr=output
            )
        while not _listens(self.port):
            assert self._process.poll() is None, self._log.read_text()
            time.sleep(0.1)

    def token(self, role):
        return (self.directory / f"{role}.token").read_text()

    def blobs(self):
        return [path for path in (self.directory / "blobs").rglob("*") if path.is_file()]

    def stop(self):
        self._process.kill()
        self._process.wait()
        wait_for(lambda: not _listens(self.port), "the server to end", 20)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Proxy:
    def __init__(self, port):
        self.delay = 0  # Seconds by which each of the server's bytes is late.
        self.received = 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def _accept(self, port):
        while True:
            client = self._listener.accept()[0]
            try:
                server = socket.create_connection(("127.0.0.1", port))
            except OSError:
                client.close()
                continue
            for ends in ((client, server, False), (server, client, True)):
                threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, target, from_server):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                if from_server:
                    self.received += len(data)
                    time.sleep(self.delay)
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
