"""Runs pytest with Gusset's checks. Run as a script, by the stack's interpreter.

Usage: pytest_main.py STACK KIND PYTEST_ARGUMENT...

It imports nothing of Gusset, which is not in the stack's environment.
"""

from __future__ import annotations

import faulthandler
import os
import signal
import sys
from collections.abc import Generator
from typing import Any

if __name__ == "__main__":
    del sys.path[0]  # This directory: its modules must not be importable by tests.

import pytest  # pants: no-infer-dep


class Checks:
    def __init__(self, stack: str, kind: str) -> None:
        self._stack = stack
        self._kind = kind
        self._missing: set[str] = set()
        self._problems: list[str] = []

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        error = call.excinfo.value if call.excinfo else None
        while error and not isinstance(error, ModuleNotFoundError):
            error = error.__cause__ or error.__context__
        if isinstance(error, ModuleNotFoundError) and error.name:
            self._missing.add(error.name)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._kind != "cpu" and session.exitstatus == pytest.ExitCode.OK:
            self._problems += _fallbacks(self._kind)
            if self._problems:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for problem in self._problems:
            terminalreporter.write_line(f"FAILED: {problem}", red=True)
        for name in sorted(self._missing):
            terminalreporter.write_line(
                f"`import {name}` failed: it is not in the part of the stack {self._stack} that "
                "this test was given. If it is a package, add its name to the requirements.txt of "
                "your python_requirements and to the stack's `requirements`, and run ./pants "
                "generate-lockfiles. If Pants cannot see the import, also add it to the test's "
                "`dependencies`."
            )


def _fallbacks(kind: str) -> Generator[str, None, None]:
    """Frameworks that the test used and that have only the CPU."""
    jax, torch = sys.modules.get("jax"), sys.modules.get("torch")
    try:
        if jax and jax.default_backend() == "cpu":
            yield f"this is a {kind.upper()} test, but JAX fell back to the CPU."
    except RuntimeError as error:
        yield f"this is a {kind.upper()} test, but JAX cannot use one: {error}"
    # Beside JAX, torch is often there for data loading alone and is kept off the GPU on purpose.
    if torch and not jax and kind == "gpu" and not torch.cuda.is_available():
        yield "this is a GPU test, but torch cannot use CUDA and fell back to the CPU."


if __name__ == "__main__":
    # On a timeout, show where every thread was. pytest will redirect descriptor 2, so copy it.
    faulthandler.register(signal.SIGTERM, os.dup(2), chain=True)
    stack, kind, *arguments = sys.argv[1:]
    sys.argv[1:] = arguments
    sys.exit(pytest.main(arguments, plugins=[Checks(stack, kind)]))
