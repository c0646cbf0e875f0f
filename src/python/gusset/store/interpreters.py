"""Python interpreters, linked from pinned conda packages."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gusset import codec
from gusset.store import bytecode, conda_trees, parallel
from gusset.store.fetch import Fetcher
from gusset.store.pins import Interpreter
from gusset.store.wheels import File


@dataclass(frozen=True)
class Tree:
    path: Path
    interpreter: Interpreter
    relocated: tuple[str, ...]  # The files that name where it runs from.


def ensure_interpreter(fetcher: Fetcher, interpreter: Interpreter) -> Path:
    """Return the executable of an interpreter for this machine."""
    prefix = fetcher.store.path("pythons", interpreter.key)

    def make(staging: Path) -> None:
        fetcher.progress.say(f"Installing Python {interpreter.version}")
        tree = link_packages(fetcher, interpreter, staging, str(prefix))
        with stdlib_bytecode(fetcher, tree, interpreter, staging / "bin/python") as files:
            for file in files:
                (staging / file.path).parent.mkdir(exist_ok=True)
                (staging / file.path).write_bytes(b"".join(file.content()))
                (staging / file.path).chmod(0o444)

    return fetcher.store.ensure("pythons", interpreter.key, make) / "bin/python"


@contextmanager
def stdlib_bytecode(
    fetcher: Fetcher, tree: Tree, compiler: Interpreter, python: Path
) -> Iterator[list[File]]:
    """Only the few sources that name the prefix are compiled again for each place."""
    sources = bytecode.sources_in(tree.path, tree.interpreter.stdlib)
    own = {name: sources[name] for name in tree.relocated if name in sources}
    common = {name: read for name, read in sources.items() if name not in own}
    key = codec.digest("stdlib", tree.interpreter.key, compiler.key)
    shared = fetcher.store.ensure(
        "bytecode", key, partial(bytecode.compile_sources, python, common)
    )
    with fetcher.store.scratch() as scratch:
        bytecode.compile_sources(python, own, scratch / "zip")
        yield bytecode.files_in(shared) + bytecode.files_in(scratch / "zip")


def link_packages(fetcher: Fetcher, interpreter: Interpreter, target: Path, prefix: str) -> Tree:
    """Write an interpreter for any platform to `target`, set up to run from `prefix`."""
    trees = parallel.each(partial(conda_trees.unpacked, fetcher), interpreter.packages)
    relocated = [name for tree in trees for name in conda_trees.link(tree, target, prefix)]
    return Tree(target, interpreter, tuple(relocated))
