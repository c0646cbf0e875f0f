"""Finding a pinned file on an index that speaks the simple repository API, as JSON or HTML."""

from __future__ import annotations

import json
from html.parser import HTMLParser
from urllib.parse import quote, unquote, urldefrag, urljoin, urlsplit

from gusset.store import urls
from gusset.store.http import Client, Page
from gusset.store.urls import HttpError

_JSON = "application/vnd.pypi.simple.v1+json"
_ACCEPT = f"{_JSON}, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"


def listing(client: Client, index_url: str, project: str) -> list[str]:
    """The names of a project's files."""
    return list(_links(client, index_url, project)[1])


def locate(client: Client, index_url: str, project: str, filename: str) -> str:
    base, links = _links(client, index_url, project)
    if filename not in links:
        raise HttpError(index_url, f"it lists {project}, but not this file", 404)
    try:
        url = urldefrag(urljoin(base, links[filename])).url
    except (ValueError, TypeError):
        raise HttpError(index_url, "its link to the file is malformed") from None
    if urlsplit(url).scheme not in ("http", "https", urlsplit(index_url).scheme):
        raise HttpError(index_url, "it links to something other than an HTTP download")
    # Static sites often leave spaces and other letters than ASCII's as they are.
    return quote(url, safe="%/:?&=@+,;!$'()*[]~")


def _links(client: Client, index_url: str, project: str) -> tuple[str, dict[str, str]]:
    """Each file's link by its name, and the URL that those are relative to."""
    path = f"{project}/index.html" if index_url.startswith("file:") else f"{project}/"
    page = client.page(urls.join(index_url, path), _ACCEPT)
    try:
        version, base, links = _parse(page)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise HttpError(index_url, "its answer is not a list of files") from None
    if version.partition(".")[0] not in ("0", "1"):
        raise HttpError(index_url, f"it speaks version {version[:20]} of the simple API, not 1")
    return base, links


def _parse(page: Page) -> tuple[str, str, dict[str, str]]:
    if page.content_type == _JSON:
        document = json.loads(page.body)
        version = str(document.get("meta", {}).get("api-version", "1.0"))
        return version, page.url, {file["filename"]: file["url"] for file in document["files"]}
    html = _Html()
    html.feed(page.body.decode(errors="replace"))
    links = {unquote(urlsplit(url).path.rpartition("/")[2]): url for url in html.targets}
    return html.version, urljoin(page.url, html.base), links


class _Html(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []
        self.base, self.version = "", "1.0"

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: (value or "").strip() for name, value in attrs}
        if tag == "a" and values.get("href"):
            self.targets.append(values["href"])
        elif tag == "base":
            self.base = self.base or values.get("href", "")
        elif tag == "meta" and values.get("name") == "pypi:repository-version":
            self.version = values.get("content") or self.version
