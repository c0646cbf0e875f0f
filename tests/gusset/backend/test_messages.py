"""Messages about oddly saved files, downloads that Pants makes itself, and the store."""

import hashlib
import json
import ssl
import subprocess

import pytest

from tests.support.repo import OTHER_PANTS
from tests.support.tools import free_port, require, unavailable


def write(repo, name, content):
    repo.write({name: ""})
    (repo.root / name).write_bytes(content)


def test_requirements_may_have_a_bom_and_are_named_if_not_utf8(repo):
    repo.write({"toy/BUILD": "python_requirements(name='r')"})
    text = "first  # é\r\nsecond\r\n"
    write(repo, "toy/requirements.txt", text.encode("utf-8-sig"))
    assert {"toy:r#first", "toy:r#second"} <= set(repo.pants("list", "toy:").stdout.split())
    write(repo, "toy/requirements.txt", text.encode("utf-16"))
    output = repo.pants("list", "toy:", fails=True).output
    assert "toy/requirements.txt is not UTF-8" in output and "Traceback" not in output


def test_a_build_file_may_start_with_a_bom(repo):
    write(repo, "toy/BUILD", "target(name='a')\r\n".encode("utf-8-sig"))
    assert repo.pants("list", "toy:").stdout == "toy:a\n"


UNREADABLE = {
    "latin-1": ("# é\n".encode("latin-1"), "utf-8"),
    "declared": ("# coding: latin-1\n# é\n".encode("latin-1"), "utf-8"),
    "utf-16": ("x = 1\n".encode("utf-16"), "utf-8"),
    "no-bom": ("x = 1\n".encode("utf-16-le"), "null bytes"),
    "quotes": ("\nx = \u201ca\u201d\n".encode(), "U+201C"),
}


@pytest.mark.parametrize("kind", UNREADABLE)
def test_a_build_file_that_cannot_be_read_is_named(repo, kind):
    content, cause = UNREADABLE[kind]
    write(repo, "toy/deep/BUILD", content)
    output = repo.pants("list", "toy::", fails=True).output
    assert "toy/deep/BUILD" in output and cause in output
    assert "Retype it" in output if kind == "quotes" else "Save it as UTF-8" in output


@pytest.mark.parametrize(
    ("content", "cause"), [UNREADABLE["latin-1"], UNREADABLE["quotes"], (b"\xef\xbb\xbf", "U+FEFF")]
)
def test_a_macro_file_that_cannot_be_read_is_named(repo, content, cause):
    repo.write({"toy/BUILD": ""})
    write(repo, "toy/macros.py", content)
    flag = "--build-file-prelude-globs=toy/macros.py"
    output = repo.pants(flag, "list", "toy::", fails=True).output
    assert "toy/macros.py" in output and cause in output


@pytest.mark.parametrize("answers", [True, False])
def test_python_tests_that_cannot_get_pex_names_what_to_use(repo, index, answers):
    repo.write({"toy/BUILD": "python_tests()", "toy/test_a.py": "def test_a(): pass"})
    origin = index.origin if answers else f"http://127.0.0.1:{free_port()}"
    flag = f"--pex-cli-url-template={origin}/pex"
    assert "Use `accelerator_tests`" in repo.pants(flag, "test", "toy:", fails=True).output


def test_a_download_behind_a_private_authority_names_the_option(repo, serve, tmp_path):
    def certificate(name, *options):
        request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key"
        command = [require("openssl"), *request.split(), "-out", f"{name}.pem", *options]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        return tmp_path / f"{name}.pem"

    authority = certificate("authority")
    signed = certificate(
        "server",
        *("-CA", authority, "-CAkey", "authority.key"),
        *("-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"),
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(signed, tmp_path / "server.key")
    server, content = serve(plain=True, tls=context), signed.read_bytes()
    server.files["/data"] = content
    url, sha256 = (
        server.origin.replace("127.0.0.1", "localhost"),
        hashlib.sha256(content).hexdigest(),
    )
    source = f"http_source('{url}/data', len={len(content)}, sha256='{sha256}')"
    repo.write({"toy/BUILD": f"file(name='data', source={source})"})
    command, local = ("export-codegen", "toy:data"), {"no_proxy": "localhost"}
    assert "PANTS_CA_CERTS_PATH" in repo.pants(*command, fails=True, **local).output
    repo.pants(*command, PANTS_CA_CERTS_PATH=str(authority), **local)
    assert (repo.root / "dist/codegen/toy/data").read_bytes() == content


@pytest.mark.skipif(bool(OTHER_PANTS), reason="that Pants has its own launcher")
def test_a_closed_pipe_ends_pants_quietly(repo):
    assert "BrokenPipe" not in repo.run("sh", "-c", "./pants help accelerator_tests | true").output


def test_a_read_only_store_is_a_finding(repo):
    private = [require("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], capture_output=True).returncode:
        unavailable("this machine allows no mount namespace")
    script = f'{require("mount")} --bind -o ro "$GUSSET_CACHE" "$GUSSET_CACHE" && exec "$@"'
    read_only = (*private, "sh", "-c", script, "sh")
    report = json.loads(repo.run(*read_only, "./gusset", "doctor", "--json", fails=True).stdout)
    (disk,) = (each for each in report["checks"] if each["check"] in ("disk", "pants"))
    assert disk["status"] == "error" and "the store is read-only" in disk["detail"]
    if not OTHER_PANTS:  # There the daemon looks, and it is outside this namespace.
        (line,) = repo.run(*read_only, "./pants", "list", "::", fails=True).output.splitlines()
        assert "is read-only" in line
