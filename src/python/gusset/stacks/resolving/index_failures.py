"""Finding the named index that made a resolution fail.

uv reports an index that refuses it as one that lacks the package, and names no index.
"""

import re
from urllib.parse import unquote, urlsplit

from gusset import urls
from gusset.errors import GussetError
from gusset.model.stacks.pins import canonical_name
from gusset.model.stacks.stack import Stack
from gusset.store.context import Context
from gusset.store.network import index


def raise_if_named_index_failed(context: Context, stack: Stack, uv_output: str) -> None:
    for package, name in stack.package_indexes:
        url = context.machine.named_index_url(name, stack.address)
        answer = _failed_request(package, uv_output) or _refusal(context, url, package, uv_output)
        if not answer:
            continue
        if re.search(r"\b40[13]\b", answer):
            prefix = f"UV_INDEX_{re.sub(r'[^A-Z0-9]', '_', name.upper())}"
            fix = f"Give its credentials in ~/.netrc, or in {prefix}_USERNAME and {prefix}_PASSWORD"
        elif re.search(r"\b404\b", answer):
            fix = "Correct its URL in [gusset].indexes, or the stack's `package_indexes`"
        else:
            fix = "Check that it is up, and its URL in [gusset].indexes"
        raise GussetError(
            f"{stack.address} could not be locked: the index {name!r} ({urls.origin(url)}) did "
            f"not give {package}: {answer}.\n{fix}, then run {stack.lock_command}"
        )


def _failed_request(package: str, uv_output: str) -> str:
    """Return the cause, if uv could not fetch the package's page or one of its files."""
    for url in re.findall(r"Failed to fetch: `?([^\s`]+)", uv_output):
        last = unquote(urlsplit(url).path).rstrip("/").rpartition("/")[2]
        if re.fullmatch(rf"{re.escape(package)}(-\d.*)?", canonical_name(last)):
            causes = re.findall(r"(?im)^\s*(?:cause|caused by): (.*?)(?: for url .*)?$", uv_output)
            return urls.redact(causes[-1]) if causes else "the request failed"
    return ""


def _refusal(context: Context, url: str, package: str, uv_output: str) -> str:
    """Return what the index answers for a package that uv did not find."""
    if re.search(rf"\s{re.escape(package)}(\[\S*\])?\s+was\s+not\s+found", uv_output):
        try:
            index.listing(context.client, url, package, may_be_flat=True)
        except urls.HttpError as error:
            return str(error).removeprefix(f"{urls.origin(url)}: ")
    return ""
