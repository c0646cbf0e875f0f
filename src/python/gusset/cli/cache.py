"""`./gusset cache info`, `gc` and `fetch`."""

import json
import os
import subprocess
from argparse import ArgumentParser, Namespace
from pathlib import Path

from gusset.cli import arguments
from gusset.files import size_text
from gusset.pants_program import pants_of
from gusset.store import cleanup
from gusset.store.layout import Store


def declare_info(parser: ArgumentParser) -> None:
    """Show where the store is and what takes its space."""
    parser.add_argument("--json", action="store_true", help="print JSON, with sizes in bytes")
    parser.set_defaults(run=_info)


def _info(root: Path, options: Namespace) -> int:
    store = Store.locate(os.environ)
    sizes = cleanup.sizes(store)
    total = sum(size for _, size in sizes.values())
    if options.json:
        kinds = {kind: {"entries": count, "bytes": size} for kind, (count, size) in sizes.items()}
        print(json.dumps({"format": 1, "path": str(store.root), "bytes": total, "kinds": kinds}))
        return 0
    print(f"{store.root}: {size_text(total)}")
    for kind, (count, size) in sizes.items():
        print(f"  {kind:<10}{count:>6}{size_text(size):>11}")
    return 0


def declare_gc(parser: ArgumentParser) -> None:
    """Delete what was used longest ago. It is safe while builds and tests run."""
    parser.add_argument(
        "--max-size",
        type=arguments.size,
        required=True,
        metavar="SIZE",
        help="how much to keep, as in 50GB",
    )
    parser.set_defaults(run=_gc)


def _gc(root: Path, options: Namespace) -> int:
    done = cleanup.collect(Store.locate(os.environ), options.max_size)
    print(
        f"Deleted {done.entries} entries and {size_text(done.freed)}. "
        f"The store now holds {size_text(done.remaining)}."
    )
    if done.remaining > options.max_size:
        print("That much is in use, by running commands or by Pants and Gusset themselves.")
    return 0


def declare_fetch(parser: ArgumentParser) -> None:
    """Download and build all of some stacks, so that their tests need no network."""
    parser.add_argument("stacks", nargs="+", metavar="STACK", help="a stack's name or address")
    parser.set_defaults(run=_fetch)


def _fetch(root: Path, options: Namespace) -> int:
    stacks = [stack.removeprefix("//") for stack in options.stacks]
    return subprocess.call([pants_of(root), "gusset-fetch", f"--stacks={stacks!r}"])


COMMANDS = {"info": declare_info, "gc": declare_gc, "fetch": declare_fetch}
