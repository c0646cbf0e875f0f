"""The indexes that some projects name, as this machine reaches them."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from gusset.store.context import Context
from gusset.store.network.machine import is_public
from gusset.store.network.project_indexes import ProjectIndex, indexes_in


@dataclass(frozen=True, repr=False)
class Indexes:
    urls: tuple[tuple[ProjectIndex, str], ...] = ()  # They may hold passwords.

    @classmethod
    def of(cls, context: Context, directories: Iterable[str], others: Iterable[str] = ()) -> Self:
        names = ("uv.toml", "pyproject.toml")
        files = [*(posixpath.join(each, name) for each in directories for name in names), *others]
        found = (i for file in files for i in indexes_in(Path(context.machine.build_root), file))
        return cls(tuple((index, context.machine.project_index_url(index)) for index in found))

    @property
    def all(self) -> list[ProjectIndex]:
        return [index for index, _ in self.urls]

    @property
    def has_a_default(self) -> bool:
        return any(index.is_default for index in self.all)

    def named(self, name: str) -> str:
        """Return an index's label, or "" for the main one."""
        fitting = (index for index in self.all if index.name.lower() == name.lower())
        return next((index.label for index in fitting if not is_public(index.declared)), "")

    def label_of(self, url: str) -> str:
        """Return the label of the index at an address, or "" if it is none of the projects' own."""
        for index, own in self.urls:
            if not is_public(index.declared) and plain(url) in (plain(own), plain(index.declared)):
                return index.label
        return ""

    def mirrored(self, file: str, text: str) -> str:
        """Put this machine's addresses in the text of a file."""
        for index, url in self.urls:
            if index.file == file and index.declared:
                declared = re.escape(index.declared)
                before = (
                    r"""["']""" if file.endswith(".toml") else r"""(?:url|links|-[if])[\s="']+"""
                )
                pattern = rf"""({before}){declared}(?=["'\s]|$)"""
                text = re.sub(pattern, r"\g<1>" + url.replace("\\", "%5C"), text)
        return text

    def tables(self) -> list[dict[str, Any]]:
        """Describe, in uv's words, those in which any package is looked for."""
        return [
            {
                "url": url,
                "default": index.is_default,
                "format": "flat" if index.is_flat else "simple",
            }
            for index, url in self.urls
            if not (index.is_explicit or index.is_poetrys)
        ]


def plain(url: str) -> str:
    return re.sub(r"^file://|(?<=://)[^/]*@", "", unquote(url)).rstrip("/")
