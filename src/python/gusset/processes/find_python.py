"""Prints the path of an interpreter in the store, which is installed first if need be."""

from __future__ import annotations

from gusset import codec
from gusset.store.fetch import Fetcher
from gusset.store.interpreters import ensure_interpreter
from gusset.store.pins import Interpreter


def main(fetcher: Fetcher, text: str) -> int:
    print(ensure_interpreter(fetcher, codec.loads(Interpreter, text)))
    return 0
