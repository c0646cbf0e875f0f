"""Prints a TOML file as JSON.

The parser that Pants has predates TOML 1.0, and misreads the mixed arrays of dependency groups.
"""

from __future__ import annotations

import json

import tomllib

from gusset.errors import GussetError
from gusset.store.fetch import Fetcher


def main(fetcher: Fetcher, request: str) -> int:
    path, text = json.loads(request)
    try:
        print(json.dumps(tomllib.loads(text), default=str))
    except tomllib.TOMLDecodeError as error:
        raise GussetError(f"{path} is not valid TOML: {error}. Correct it.") from None
    return 0
