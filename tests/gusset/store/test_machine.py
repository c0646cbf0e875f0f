import os

import pytest

from gusset.errors import GussetError
from gusset.model.machine import network_variables, store_root
from gusset.store.network.machine import Machine


def machine(option="", **variables):
    return Machine(network_variables(variables), option)


def test_the_index_comes_from_the_option_then_variables_then_pip_conf(tmp_path):
    (tmp_path / "pip.conf").write_text("[global]\nindex-url = http://conf.test/simple\n")
    conf = {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf")}
    assert machine(**conf).index_url == "http://conf.test/simple"
    uv, pip, option = (f"http://{name}.test" for name in ("uv", "pip", "option"))
    assert machine(**conf, UV_DEFAULT_INDEX=uv).index_url == uv
    assert machine(**conf, UV_DEFAULT_INDEX=uv, PIP_INDEX_URL=pip).index_url == pip
    assert machine(option, **conf, PIP_INDEX_URL=pip).index_url == option
    with pytest.raises(GussetError, match="does not start with https://"):
        _ = machine("index.test/simple").index_url


def test_with_no_setting_the_index_is_the_one_built_into_pip():
    url = machine(PIP_CONFIG_FILE="/dev/null").index_url
    assert url.startswith("https://") and url.endswith("/simple")


def test_a_malformed_pip_conf_is_not_quoted(tmp_path):
    (tmp_path / "pip.conf").write_text("index-url = http://me:CANARY@conf.test/simple\n")
    with pytest.raises(GussetError, match="malformed") as caught:
        _ = machine(PIP_CONFIG_FILE=str(tmp_path / "pip.conf")).index_url
    assert "CANARY" not in str(caught.value)


def test_pip_conf_with_remarks_a_value_on_the_next_line_and_a_home_directory(tmp_path):
    text = "[global]\nindex-url =\n  http://conf.test/simple  # ours\ncert = ~/ca.pem ; ours\n"
    (tmp_path / "pip.conf").write_text(text, "utf-8-sig", newline="\r\n")
    (tmp_path / "ca.pem").write_text("-----BEGIN CERTIFICATE-----")
    found = machine(PIP_CONFIG_FILE=str(tmp_path / "pip.conf"), HOME=str(tmp_path))
    assert (found.index_url, found.certificates) == (
        "http://conf.test/simple",
        f"{tmp_path}/ca.pem",
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    "text",
    [
        "channel_alias: 'http://conda.test/all/'\n",
        "# channel_alias: http://old.test\r\n  channel_alias : http://conda.test/all # ours",
        "channel_alias:  # ours\n  http://conda.test/all\n",
        '{"channel_alias": "http://conda.test/all", "offline": false}',
    ],
)
def test_the_conda_channel_follows_condarc(tmp_path, text, encoding):
    (tmp_path / ".condarc").write_text(text, encoding)
    assert machine(HOME=str(tmp_path)).conda_channel == "http://conda.test/all/conda-forge"


@pytest.mark.parametrize(
    ("name", "content", "fix"),
    [
        (".condarc", "channel_alias:\xa0http://me:CANARY@a.test".encode(), "plain spaces"),
        (".condarc", "channel_alias: http://me:CANARY@a.test".encode("utf-16"), "Save it as UTF-8"),
        ("pip.conf", "[global]\nproxy = CANARY  # é".encode("latin-1"), "Save it as UTF-8"),
        ("pip.conf", b"CANARY", "Correct it"),
    ],
)
def test_settings_that_cannot_be_read_are_named(tmp_path, name, content, fix):
    (tmp_path / name).write_bytes(content)
    found = machine(HOME=str(tmp_path), PIP_CONFIG_FILE=str(tmp_path / "pip.conf"))
    with pytest.raises(GussetError, match=f"(?s){tmp_path / name} .*{fix}") as caught:
        _ = found.conda_channel, found.index_url
    assert "CANARY" not in str(caught.value)


def test_an_empty_alias_is_none_and_one_that_is_no_url_is_refused(tmp_path):
    default = machine(HOME=str(tmp_path)).conda_channel
    for value in ("", "null", "''"):
        (tmp_path / ".condarc").write_text(f"channel_alias: {value}\nchannels: []\n")
        assert machine(HOME=str(tmp_path)).conda_channel == default
    (tmp_path / ".condarc").write_text("channel_alias: conda.test\n")
    with pytest.raises(GussetError, match="does not start with https://"):
        _ = machine(HOME=str(tmp_path)).conda_channel


def test_only_network_variables_are_taken():
    assert network_variables({"HF_TOKEN": "x", "https_proxy": "p"}) == (("https_proxy", "p"),)


def test_a_user_with_no_home_needs_only_a_store(monkeypatch):
    monkeypatch.delenv("HOME")
    monkeypatch.setattr(os, "getuid", lambda: 2**31 - 2)  # As under `docker run --user`.
    assert str(store_root({"GUSSET_CACHE": "/store"})) == "/store/v1"
    assert not machine().home.exists()
    with pytest.raises(GussetError, match="Set HOME or GUSSET_CACHE"):
        store_root({})
