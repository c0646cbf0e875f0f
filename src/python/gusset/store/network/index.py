"""Finding a pinned file on an index: by the simple repository API, or on one flat page of links."""

import json
import re
from contextlib import suppress
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urldefrag, urljoin, urlsplit

from gusset import urls
from gusset.model.stacks.pins import canonical_name, filename_in
from gusset.store.network.http import Client, Page
from gusset.urls import HttpError

_JSON = "application/vnd.pypi.simple.v1+json"
_ACCEPT = f"{_JSON}, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"


class _Links(NamedTuple):
    base: str  # The URL that they are relative to.
    by_filename: dict[str, str]
    is_flat: bool = False


def listing(
    client: Client, index_url: str, project: str, *, may_be_flat: bool = False
) -> list[str]:
    """Return the names of a project's files."""
    return list(_links(client, index_url, project, may_be_flat).by_filename)


def is_flat(client: Client, index_url: str, project: str) -> bool:
    """Say whether an index lists a project on its one page. False too if it cannot be asked."""
    with suppress(HttpError):
        return _links(client, index_url, project, may_be_flat=True).is_flat
    return False


def locate(
    client: Client, index_url: str, project: str, filename: str, *, may_be_flat: bool = False
) -> str:
    base, links, _ = _links(client, index_url, project, may_be_flat)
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


def _links(client: Client, index_url: str, project: str, may_be_flat: bool) -> _Links:
    if may_be_flat and index_url.startswith("file:"):
        directory = Path(unquote(urlsplit(index_url).path))
        if directory.is_dir() and not (directory / project / "index.html").exists():
            files = {path.name: path.as_uri() for path in directory.iterdir()}
            return _Links(index_url, files, is_flat=True)
    if may_be_flat and urlsplit(index_url).path.endswith((".html", ".htm")):
        return _flat_links(client, index_url, project)
    path = f"{project}/index.html" if index_url.startswith("file:") else f"{project}/"
    try:
        return _read(client, index_url, urls.join(index_url, path))
    except HttpError as error:
        if may_be_flat and error.status in (403, 404):  # A bucket says 403 for what it lacks.
            with suppress(HttpError):
                return _flat_links(client, index_url, project)
        raise


def _flat_links(client: Client, index_url: str, project: str) -> _Links:
    base, links, _ = _read(client, index_url, index_url)
    own = re.compile(rf"{re.escape(project)}-\d")
    if not (found := {name: links[name] for name in links if own.match(canonical_name(name))}):
        raise HttpError(index_url, f"its page links to no file of {project} (404)", 404)
    return _Links(base, found, is_flat=True)


def _read(client: Client, index_url: str, page_url: str) -> _Links:
    page = client.page(page_url, _ACCEPT)
    try:
        version, base, links = _parse(page)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise HttpError(index_url, "its answer is not a list of files") from None
    if version.partition(".")[0] not in ("0", "1"):
        raise HttpError(index_url, f"it speaks version {version[:20]} of the simple API, not 1")
    return _Links(base, links)


def _parse(page: Page) -> tuple[str, str, dict[str, str]]:
    if page.content_type == _JSON:
        document = json.loads(page.body)
        version = str(document.get("meta", {}).get("api-version", "1.0"))
        return version, page.url, {file["filename"]: file["url"] for file in document["files"]}
    html = _Html()
    html.feed(page.body.decode(errors="replace"))
    links = {filename_in(url): url for url in html.targets}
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
