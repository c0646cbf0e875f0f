"""The flags and the first checks that `bump` and `bisect` share."""

from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager

from gusset.errors import GussetError
from gusset.upgrades import lock_transaction
from gusset.upgrades.repository import Repository


def declare_flags(parser: ArgumentParser, *, retries: int) -> None:
    add = parser.add_argument
    add(
        "--retries",
        type=int,
        choices=range(10),
        default=retries,
        metavar="N",
        help="count a test as failed only if it fails N more times (%(default)s)",
    )
    add("--allow-dirty", action="store_true", help="test with uncommitted changes")
    add("--restart", action="store_true", help="forget the results of an interrupted run")


@contextmanager
def claimed(repository: Repository, *, allow_dirty: bool) -> Iterator[int]:
    """Keep other runs out, and refuse a working tree that is not ready."""
    with repository.claimed() as claim:
        if lock_transaction.complete(repository.root, repository.notes):
            raise GussetError(
                "An earlier bump was cut off while it wrote its locks. They are all written now.\n"
                "Commit them or restore them with git checkout, then run this again."
            )
        if not allow_dirty:
            repository.require_clean()
        yield claim
