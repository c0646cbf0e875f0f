"""Judging images with other people's tools: umoci, skopeo, bubblewrap and a real registry."""

import gzip
import hashlib
import json
import subprocess
import time
import urllib.request
from contextlib import contextmanager

from tests.support.tools import free_port, require, unavailable


def read(layout):
    """The manifest and config of a one-platform layout, once every digest in it is checked."""

    def blob(descriptor):
        content = (layout / "blobs/sha256" / descriptor["digest"][7:]).read_bytes()
        assert (_digest(content), len(content)) == (descriptor["digest"], descriptor["size"])
        return content

    (top,) = json.loads((layout / "index.json").read_text())["manifests"]
    manifest = json.loads(blob(top))
    config = json.loads(blob(manifest["config"]))
    diff_ids = [_digest(gzip.decompress(blob(layer))) for layer in manifest["layers"]]
    assert diff_ids == config["rootfs"]["diff_ids"]
    return manifest, config


def unpack(layout, tag, bundle):
    command = [require("umoci"), "unpack", "--rootless", "--image", f"{layout}:{tag}", bundle]
    subprocess.run(command, check=True)
    return bundle


def run(bundle, *command):
    """Run in the image, read-only, with no network and nothing but the image's variables."""
    sandbox = [require("bwrap"), "--unshare-all", "--ro-bind", bundle / "rootfs", "/", "--clearenv"]
    sandbox += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    if subprocess.run([*sandbox, "/bin/true"], capture_output=True).stderr.count(b"namespace"):
        unavailable("bubblewrap cannot make namespaces here")
    process = json.loads((bundle / "config.json").read_text())["process"]
    for variable in process["env"]:
        sandbox += ["--setenv", *variable.split("=", 1)]
    result = subprocess.run(
        [*sandbox, "--chdir", process["cwd"], *command], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result


@contextmanager
def registry(directory):
    """Yield the address of a registry that keeps its blobs under `directory`."""
    address = f"127.0.0.1:{free_port()}"
    config = {
        "version": "0.1",
        "log": {"level": "error", "accesslog": {"disabled": True}},
        "storage": {"filesystem": {"rootdirectory": str(directory)}},
        "http": {"addr": address},
    }
    directory.mkdir()
    (directory / "config.yml").write_text(json.dumps(config))
    with subprocess.Popen(
        [require("docker-registry"), "serve", directory / "config.yml"]
    ) as server:
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for _ in range(200):
                try:
                    opener.open(f"http://{address}/v2/").close()
                    break
                except OSError:
                    time.sleep(0.05)
            yield address
        finally:
            server.terminate()


def push(layout, reference):
    command = [require("skopeo"), "--insecure-policy", "copy", "--quiet", "--dest-tls-verify=false"]
    subprocess.run([*command, f"oci:{layout}", f"docker://{reference}"], check=True)


def _digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
