"""The flags that `bump` and `bisect` share."""

from __future__ import annotations

from argparse import ArgumentParser


def declare(parser: ArgumentParser, *, retries: int) -> None:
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
