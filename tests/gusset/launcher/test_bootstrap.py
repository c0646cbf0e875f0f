"""The bootstrap's own reading of the machine's settings, and its downloads."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from gusset import bootstrap
from gusset.model.machine import network_variables
from gusset.store.network.machine import Machine
from tests.support.tools import require_namespaces
from tests.support.wheels import wheel

TOY = wheel("toy")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name, _ in network_variables(os.environ):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    bootstrap.conda_channel.cache_clear()


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"PIP_CONFIG_FILE": os.devnull, "CONDARC": "absent"},
        {"UV_INDEX_URL": "http://old.test", "UV_DEFAULT_INDEX": "http://uv.test"},
        {"PIP_INDEX_URL": "http://pip.test", "CONDA_CHANNEL_ALIAS": "http://alias.test/"},
    ],
)
def test_it_reads_the_settings_as_the_store_does(tmp_path, monkeypatch, variables):
    (tmp_path / ".pip").mkdir()
    text = "[global]\nindex-url = http://a.test\ncert = ~/ca ; ours\n"
    text += "[install]\nindex_url =\n  http://b.test\n"
    (tmp_path / ".pip/pip.conf").write_text(text, "utf-8-sig")
    (tmp_path / "ca").write_text("-----BEGIN CERTIFICATE-----")
    (tmp_path / ".condarc").write_text("channel_alias: http://conda.test/ # ours", "utf-8-sig")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    machine = Machine(network_variables(os.environ))
    assert bootstrap.pips_index() == machine.index_url
    assert bootstrap.conda_channel().rstrip("/") == machine.conda_channel
    assert bootstrap.certificates() == machine.certificates


@pytest.mark.parametrize("html", [False, True])
def test_a_flaky_index_is_tried_again(serve, html):
    index = serve(TOY, html=html)
    index.faults = {"/simple/toy/": [503], index.path_of(TOY): ["truncate"]}
    assert bootstrap.from_index(index.url, TOY.filename) == TOY.content


def test_an_index_that_is_a_directory(tmp_path):
    (tmp_path / "toy").mkdir()
    (tmp_path / TOY.filename).write_bytes(TOY.content)
    (tmp_path / "toy/index.html").write_text(f'<base href="../"><a href="{TOY.filename}#a=b">')
    assert bootstrap.from_index(tmp_path.as_uri(), TOY.filename) == TOY.content


def test_pips_index_stands_in_for_one_that_lacks_the_wheel(serve, monkeypatch):
    chosen = serve()
    monkeypatch.setenv("PANTS_GUSSET_INDEX_URL", chosen.url)
    monkeypatch.setenv("PIP_INDEX_URL", serve(TOY).url)
    assert bootstrap.from_indexes(TOY.filename) == TOY.content and chosen.requests


def test_credentials_come_from_the_url_or_netrc_and_stay_with_their_server(serve, tmp_path):
    index, bucket = serve(TOY, login="me:secret"), serve(TOY)
    index.redirects[index.path_of(TOY)] = bucket.origin + bucket.path_of(TOY)
    assert bootstrap.from_index(index.url, TOY.filename) == TOY.content
    assert [headers["Authorization"] for _, headers in bucket.requests] == [None]
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login me password secret\r\n")
    assert bootstrap.from_index(f"{index.origin}/simple", TOY.filename) == TOY.content


@pytest.mark.parametrize("name", [".netrc", ".pip/pip.conf"])
def test_settings_that_are_not_utf8_are_named(serve, tmp_path, name):
    (tmp_path / ".pip").mkdir()
    (tmp_path / name).write_text("password CANARY", "utf-16")
    with pytest.raises(bootstrap.SetupError, match=f"{name} .* as UTF-8") as caught:
        bootstrap.from_index(serve(TOY).url, TOY.filename)
    assert "CANARY" not in str(caught.value)


def test_a_redirect_gets_the_netrc_login_of_its_own_host_in_any_case(serve, tmp_path):
    index, bucket = serve(TOY), serve(TOY, login="me:secret")
    there = bucket.origin.replace("127.0.0.1", "localhost")
    index.redirects[index.path_of(TOY)] = there + bucket.path_of(TOY)
    (tmp_path / ".netrc").write_text("machine LocalHost login me password secret")
    assert bootstrap.from_index(index.url, TOY.filename) == TOY.content
    assert {headers["Authorization"] for _, headers in index.requests} == {None}


@pytest.mark.parametrize("challenge", ['Basic realm="test"', 'Bearer realm="test"'])
def test_a_refused_password_is_sent_once(serve, monkeypatch, capsys, challenge):
    chosen = serve(TOY, login="me:secret")
    chosen.challenge = challenge
    monkeypatch.setenv("PANTS_GUSSET_INDEX_URL", chosen.url.replace("secret", "wrong"))
    monkeypatch.setenv("PIP_INDEX_URL", serve(TOY).url)
    assert [bootstrap.from_indexes(TOY.filename) for _ in range(3)] == [TOY.content] * 3
    assert len(chosen.requests) == 1 and "401" in capsys.readouterr().err


def test_an_answer_past_the_limit_is_refused(serve, monkeypatch):
    monkeypatch.setattr(bootstrap, "MOST_BYTES", 10)
    with pytest.raises(bootstrap.SetupError, match="sent over"):
        bootstrap.from_index(serve(TOY).url, TOY.filename)


def test_a_proxy_is_used_unless_no_proxy_says_otherwise(serve, monkeypatch):
    proxy, index = serve(TOY), serve(TOY)
    monkeypatch.setenv("all_proxy", proxy.origin)
    bootstrap.from_index(index.url, TOY.filename)
    assert not index.requests
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    bootstrap.from_index(index.url, TOY.filename)
    assert proxy.downloads() == index.downloads() == [TOY.filename]


@pytest.mark.parametrize(
    ("url", "netrc", "message"),
    [
        ("http://me:CANARY@{host}/simple", "", "401"),
        ("http://{host}/CANARY/simple?token=CANARY", "", "401"),
        ("http://me:CAN/CANARY@{host}/simple", "", "malformed"),
        ("me:CANARY@{host}/simple", "", "does not start with https://"),
        ("http://{host}/simple", "machine a CANARY b", "malformed"),
    ],
)
def test_a_failure_shows_no_credential_and_no_traceback(serve, tmp_path, url, netrc, message):
    index = serve(login="me:secret")
    (tmp_path / ".netrc").write_text(netrc)
    runtime = tmp_path / "v1/runtimes/name"
    command = [sys.executable, "-I", bootstrap.__file__, "3rdparty/locks/gusset", runtime]
    environ = {**os.environ, "PIP_INDEX_URL": url.format(host=index.origin.partition("//")[2])}
    done = subprocess.run(command, env=environ, capture_output=True, text=True)
    assert done.returncode == 1 and message in done.stderr
    assert "CAN" not in done.stderr and "Traceback" not in done.stderr
    assert len(index.requests) <= 1 and not (tmp_path / "v1/.gusset-bootstrap").exists()


@pytest.fixture(scope="module")
def bwrap():
    return require_namespaces()


def test_with_no_pip_and_no_setting_one_line_names_both_fixes(tmp_path, bwrap):
    """As on a stock Ubuntu."""
    hidden = [Path(os.__file__).with_name("ensurepip"), *Path("/usr/share").glob("python*-wheels")]
    mounts = [word for path in filter(Path.exists, hidden) for word in ("--tmpfs", path)]
    sandbox = [bwrap, "--dev-bind", "/", "/", "--unshare-net", *mounts]
    runtime = tmp_path / "v1/runtimes/name"
    command = [sys.executable, "-IS", bootstrap.__file__, "3rdparty/locks/gusset", runtime]
    environ = {"HOME": tmp_path, "PIP_CONFIG_FILE": os.devnull}
    done = subprocess.run([*sandbox, *command], env=environ, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].endswith("Install python3-pip, or set PIP_INDEX_URL.")
