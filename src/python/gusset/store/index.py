"""Finding a pinned file on an index that speaks the simple repository API, as JSON or HTML."""

from __future__ import annotations

import json
from collections.abc import Iterator
from html.parser import HTMLParser
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from gusset.store import urls
from gusset.store.http import Client, HttpError, Page

_JSON = "application/vnd.pypi.simple.v1+json"
_ACCEPT = f"{_JSON}, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"


def listing(client: Client, index_url: str, project: str) -> dict[str, str]:
    """The URL of each of a project's files, by its name."""
    path = f"{project}/index.html" if index_url.startswith("file:") else f"{project}/"
    page = client.page(urls.join(index_url, path), _ACCEPT)
    try:
        return {name: urldefrag(urljoin(page.url, url)).url for name, url in _files(page)}
    except (ValueError, KeyError, TypeError):
        raise HttpError(index_url, "its answer is not a list of files") from None


def locate(client: Client, index_url: str, project: str, filename: str) -> str:
    if url := listing(client, index_url, project).get(filename):
        return _checked(url, index_url)
    raise HttpError(index_url, f"it lists {project}, but not this file", 404)


def _checked(url: str, index_url: str) -> str:
    if urlsplit(url).scheme not in ("http", "https", urlsplit(index_url).scheme):
        raise HttpError(index_url, "it links to something other than an HTTP download")
    return url


def _files(page: Page) -> Iterator[tuple[str, str]]:
    if page.content_type == _JSON:
        for file in json.loads(page.body)["files"]:
            yield file["filename"], file["url"]
    else:
        anchors = _Anchors()
        anchors.feed(page.body.decode(errors="replace"))
        for url in anchors.targets:
            yield unquote(urlsplit(url).path.rpartition("/")[2]), url


class _Anchors(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target)
