"""Which data files travel with a piece of code."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from gusset.inference.paths import ancestors, is_within, parent, within
from gusset.model import limits
from gusset.model.mentions import Mentions

PYTHON = (".py", ".pyi")

_GUSSETS_OWN = re.compile(
    r"pants|gusset|pants(\.[^/]*)?\.toml|\.pants\..*|\.pids/.*|3rdparty/gusset\.zip"
)
_NO_DATA = re.compile(
    r"(^|/)(\.|__pycache__/)|\.py[co]$|(^|/)(?i:readme(\.[^/]*|[_-][^/]*\.(md|rst))?)$"
)
LOCK = re.compile(r"(\.lock|\.lockfile|-lock\.(json|ya?ml)|(^|/)pylock(\.[^/]*)?\.toml)$")
KEY = re.compile(r"(^|/)id_(rsa|dsa|ecdsa|ed25519)(_sk)?$|\.(?i:key|p8|p12|pfx|jks|keystore|ppk)$")
# In PEM, OpenSSH's and PGP's formats, also within JSON, as Google's service accounts have it.
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File|AGE-SECRET-KEY-1")
_TEST = re.compile(r"/(test_[^/]*|[^/]*_test|tests)\.py$")


def may_travel(path: str) -> bool:
    return not (
        _NO_DATA.search(path) or LOCK.search(path) or KEY.search(path) or is_gussets_own(path)
    )


def is_named_like_a_test(path: str) -> bool:
    return bool(_TEST.search(f"/{path}"))


def is_gussets_own(path: str) -> bool:
    return bool(_GUSSETS_OWN.fullmatch(path))


def holds_private_key(content: bytes) -> bool:
    return bool(_PRIVATE_KEY.search(content))


@dataclass(frozen=True, order=True)
class Anchor:
    """A directory that holds code, or a file or directory that code names."""

    path: str
    whole: bool = False  # Otherwise a subfolder with code of its own keeps its data for that code.


@dataclass(frozen=True)
class FileIndex:
    """The names of the repository's files, which change only when a file comes or goes."""

    data: tuple[str, ...]  # Those that may travel, sorted.
    python: frozenset[str]
    links: tuple[tuple[str, str], ...] = ()  # With the path in the repository that each leads to.

    @cached_property
    def _with_code(self) -> frozenset[str]:
        return frozenset(parent(each) for each in self.python if not each.endswith("__init__.py"))

    @cached_property
    def _occupied(self) -> frozenset[str]:
        return frozenset((*self.data, *(each for path in self.data for each in ancestors(path))))

    def possible_anchors(self, source: str, mentions: Mentions) -> list[Anchor]:
        own, *above = ancestors(source)
        # A conftest.py or setup.py at the top would give every test all that lies there.
        whole = mentions.walks or bool(own and _TEST.search(source))
        found = [] if source in ("conftest.py", "setup.py") else [Anchor(own, whole)]
        found += (Anchor(each) for each in above if f"{each}/__init__.py" in self.python)
        named = (posixpath.join(each, path) for each in (own, *above) for path in mentions.paths)
        return [*found, *(Anchor(path, whole=True) for path in named)]

    def anchors(self, source: str, mentions: Mentions) -> tuple[Anchor, ...]:
        possible = self.possible_anchors(source, mentions)
        return tuple(sorted({each for each in possible if each.path in self._occupied}))

    def reaches(self, anchor: Anchor, path: str) -> bool:
        if not is_within(path, anchor.path):
            return False
        between = (each for each in ancestors(path) if len(each) > len(anchor.path))
        return anchor.whole or self._with_code.isdisjoint(between)

    def at(self, anchor: Anchor) -> list[str]:
        if not (below := within(self.data, anchor.path)):
            return [anchor.path] if anchor.path in self._occupied else []
        return [path for path in below if self.reaches(anchor, path)]

    def package_markers(self, anchor: Anchor, paths: Iterable[str]) -> list[str]:
        """Find the data's `__init__.py` files: Hydra and importlib.resources import directories."""
        directories = {each for path in paths for each in ancestors(path)}
        below = (each for each in directories if each and is_within(each, anchor.path))
        return sorted(self.python.intersection(f"{each}/__init__.py" for each in below))


def over_the_limits(paths: Sequence[str], sizes: Mapping[str, int]) -> list[str]:
    """Choose the files to leave out to stay within the limits, largest first."""
    total = 0
    ordered = sorted(paths, key=lambda path: (sizes[path], path))
    for count, path in enumerate(ordered):
        total += sizes[path]
        if (
            sizes[path] > limits.DATA_FILE.value
            or total > limits.DATA_IN_A_DIRECTORY.value
            or count >= limits.DATA_FILES_IN_A_DIRECTORY.value
        ):
            return ordered[count:]
    return []
