import gzip
import random
import ssl
import subprocess
import threading
from dataclasses import replace

import pytest

from gusset.errors import GussetError
from gusset.store import parallel
from tests.support.stores import context_for, leftovers
from tests.support.tools import free_port, require
from tests.support.wheels import wheel

TOY = wheel("toy", files={"toy/data": random.Random(0).randbytes(3_000_000)})


def assert_refused(context, pin, message):
    with pytest.raises(GussetError, match=message) as caught:
        context.package(pin)
    assert not context.store.blob(pin.sha256).exists()
    assert not leftovers(context.store)
    return str(caught.value)


@pytest.mark.parametrize("html", [False, True])
def test_a_file_is_downloaded_once_and_is_then_read_only(serve, store, html):
    index = serve(TOY, html=html)
    paths = parallel.each(context_for(store, index.url).package, [TOY.pin()] * 8)
    assert paths[0].read_bytes() == TOY.content
    assert paths[0].stat().st_mode & 0o222 == 0
    assert index.downloads() == [TOY.filename]


def test_files_are_downloaded_in_parallel(serve, store):
    wheels = [wheel(f"toy{number}") for number in range(4)]
    index, together = serve(*wheels), threading.Barrier(4)
    index.before_reply = lambda path: together.wait(10)
    parallel.each(context_for(store, index.url).package, [each.pin() for each in wheels])
    assert not together.broken


@pytest.mark.parametrize("ranges", [True, False])
def test_a_flaky_server_is_retried_and_a_cut_download_resumed(serve, store, ranges):
    index = serve(TOY, ranges=ranges)
    index.faults = {"/simple/toy/": [429], index.path_of(TOY): [503, "truncate"]}
    assert context_for(store, index.url).package(TOY.pin()).read_bytes() == TOY.content
    assert (index.sent < 1.1 * len(TOY.content)) == ranges


def test_a_download_that_is_always_truncated(serve, store):
    index = serve(TOY)
    index.faults = {index.path_of(TOY): ["truncate"] * 9}
    assert_refused(context_for(store, index.url), TOY.pin(), f"{TOY.filename}.*truncated")


def test_a_hash_mismatch(serve, store):
    pin = replace(TOY.pin(), sha256="0" * 64)
    message = assert_refused(context_for(store, serve(TOY).url), pin, "Hash mismatch")
    assert TOY.pin().sha256 in message and pin.sha256 in message


def test_a_file_that_the_index_lacks(serve, store):
    context = context_for(store, serve(wheel("toy", "2.0")).url)
    assert_refused(context, TOY.pin(), "(?s)not this file.*generate-lockfiles")


@pytest.mark.parametrize(
    "url",
    [
        "http://user:CANARY@{host}/simple",
        "http://user:CAN/CANARY@{host}/simple",
        "http://{host}/CANARY/simple",
        "http://{host}/simple?token=CANARY",
    ],
)
def test_an_unreachable_index_is_named_without_its_credentials(store, url):
    host = f"127.0.0.1:{free_port()}"
    message = assert_refused(context_for(store, url.format(host=host)), TOY.pin(), "index_url")
    assert host in message and "CANARY" not in message


def test_a_project_that_the_index_withholds_is_asked_for_once(serve, store):
    index = serve(TOY)
    index.faults["/simple/toy/"] = [403]
    assert_refused(context_for(store, index.url), TOY.pin(), "403: the server withholds this")
    assert len(index.requests) == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_netrc_that_is_not_plain_utf8_is_named(serve, store, tmp_path, encoding):
    (netrc := tmp_path / "netrc").write_text("machine a login é password CANARY\n", encoding)
    context = context_for(store, serve(TOY).url, {"NETRC": str(netrc)})
    with pytest.raises(GussetError, match=f"(?s){netrc} .*UTF-8 without a BOM") as caught:
        context.package(TOY.pin())
    assert "CANARY" not in str(caught.value)


def test_credentials_from_the_url_or_netrc(serve, store, tmp_path):
    other = wheel("other")
    index = serve(TOY, other, login="me:secret")
    anonymous = f"{index.origin}/simple"
    assert_refused(context_for(store, anonymous), TOY.pin(), "401")
    assert context_for(store, index.url).package(TOY.pin()).exists()
    (tmp_path / "netrc").write_text(
        "# é\r\nmachine 127.0.0.1 login me password secret\r\n", "utf-8"
    )
    context = context_for(store, anonymous, {"NETRC": str(tmp_path / "netrc")})
    assert context.package(other.pin()).exists()


def test_credentials_do_not_follow_a_redirect_to_another_server(serve, store):
    index, bucket = serve(TOY, login="me:secret"), serve(TOY)
    index.redirects[index.path_of(TOY)] = bucket.origin + bucket.path_of(TOY)
    context_for(store, index.url).package(TOY.pin())
    assert [headers["Authorization"] for _, headers in bucket.requests] == [None]


def test_a_proxy_is_used_unless_no_proxy_says_otherwise(serve, store):
    other = wheel("other")
    proxy, index = serve(TOY), serve(other)
    proxied = {"http_proxy": proxy.origin, "no_proxy": ""}
    context_for(store, index.url, proxied).package(TOY.pin())
    context_for(store, index.url, {**proxied, "no_proxy": "127.0.0.1"}).package(other.pin())
    assert (proxy.downloads(), index.downloads()) == ([TOY.filename], [other.filename])


def test_a_private_certificate_authority(serve, store, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [require("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    url = serve(TOY, tls=context).url
    assert_refused(context_for(store, url), TOY.pin(), "SSL_CERT_FILE")
    assert context_for(store, url, {"PIP_CERT": str(certificate)}).package(TOY.pin()).exists()


def test_an_index_that_is_a_directory(store, tmp_path):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy" / TOY.filename).write_bytes(TOY.content)
    (tmp_path / "toy/index.html").write_text(f'<a href="{TOY.filename}">x</a>')
    assert context_for(store, tmp_path.as_uri()).package(TOY.pin()).read_bytes() == TOY.content


def test_a_page_may_be_gzipped_and_have_a_base_and_raw_spaces(serve, store):
    server = serve(plain=True)
    page = f'<base href="/é files/"><a href=" {TOY.filename}#md5=0 ">{TOY.filename}</a>'
    server.files = {"/toy/": gzip.compress(page.encode()), f"/é files/{TOY.filename}": TOY.content}
    server.headers = {"Content-Encoding": "gzip"}
    assert context_for(store, server.origin).package(TOY.pin()).read_bytes() == TOY.content


def test_a_later_major_version_of_the_simple_api_is_refused(serve, store):
    server = serve(plain=True)
    server.files["/toy/"] = b'<meta name="pypi:repository-version" content="2.0">'
    assert_refused(context_for(store, server.origin), TOY.pin(), "version 2.0 of the simple API")
