import pytest

from gusset.errors import GussetError
from gusset.store.machine import Machine, network_variables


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


def test_the_conda_channel_follows_condarc(tmp_path):
    (tmp_path / ".condarc").write_text("channel_alias: 'http://conda.test/all/'\n")
    assert machine(HOME=str(tmp_path)).conda_channel == "http://conda.test/all/conda-forge"


def test_only_network_variables_are_taken():
    assert network_variables({"HF_TOKEN": "x", "https_proxy": "p"}) == (("https_proxy", "p"),)
