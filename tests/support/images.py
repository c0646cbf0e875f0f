"""Judging images with other people's tools: umoci, skopeo and bubblewrap."""

import gzip
import hashlib
import json
import subprocess
import tarfile

from tests.support.tools import require, require_namespaces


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
    """Not by `umoci unpack`, which also hashes each file in case the image is packed again."""
    raw, image = (require("umoci"), "raw"), ("--rootless", "--image", f"{layout}:{tag}")
    rootfs, config = bundle / "rootfs", bundle / "config.json"
    bundle.mkdir(parents=True, exist_ok=True)
    subprocess.run([*raw, "unpack", *image, rootfs], check=True)
    subprocess.run([*raw, "runtime-config", *image, "--rootfs", rootfs, config], check=True)
    return bundle


def sandbox(bundle):
    """Runs in the image, read-only, with no network and nothing but the image's variables."""
    command = [
        require_namespaces(),
        "--unshare-all",
        "--ro-bind",
        bundle / "rootfs",
        "/",
        "--clearenv",
    ]
    command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    process = json.loads((bundle / "config.json").read_text())["process"]
    for variable in process["env"]:
        command += ["--setenv", *variable.split("=", 1)]
    return [*command, "--chdir", process["cwd"]]


def run(bundle, *command, user=None):
    as_user = ("--uid", str(user)) if user else ()
    result = subprocess.run([*sandbox(bundle), *as_user, *command], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def skopeo(*arguments):
    command = [require("skopeo"), "--insecure-policy", *map(str, arguments)]
    # Or it would look for logins in /run/containers, which root may have made unreadable.
    environ = {"no_proxy": "*", "XDG_RUNTIME_DIR": "/usr"}
    result = subprocess.run(command, capture_output=True, text=True, env=environ)
    assert result.returncode == 0, result.stderr
    return result.stdout


def push(layout, reference, *options):
    copy = ("copy", "--quiet", "--all", "--dest-tls-verify=false", *options)
    skopeo(*copy, f"oci:{layout}", f"docker://{reference}")


def validate(reference, directory, *options):
    """Have skopeo fetch and check every blob of every platform. Returns the top manifest."""
    copy = ("copy", "--quiet", "--all", "--preserve-digests", "--src-tls-verify=false", *options)
    skopeo(*copy, f"docker://{reference}", f"dir:{directory}")
    return json.loads((directory / "manifest.json").read_text())


def listing(layout, platform="amd64"):
    """Every (member, content) in an image's layers, from the lowest up, hidden or not."""

    def blob(descriptor):
        return layout / "blobs/sha256" / descriptor["digest"][7:]

    document = json.loads((layout / "index.json").read_text())
    while "manifests" in document:
        fitting = (
            each
            for each in document["manifests"]
            if each.get("platform", {}).get("architecture", platform) == platform
        )
        document = json.loads(blob(next(fitting)).read_text())
    for layer in document["layers"]:
        with tarfile.open(blob(layer)) as archive:
            for member in archive:
                yield member, archive.extractfile(member).read() if member.isreg() else b""


def _digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
