"""Runs pytest with Gusset's checks. Run as a script, by the stack's interpreter.

Usage: pytest_main.py SETTINGS_AS_JSON PYTEST_ARGUMENT...

It imports nothing of Gusset, which is not in the stack's environment.
"""

from __future__ import annotations

import faulthandler
import importlib.util
import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

if __name__ == "__main__":
    del sys.path[0]  # This directory: its modules must not be importable by tests.
    # In an image. It comes last, so that the image's own packages win.
    sys.path += filter(None, [os.environ.get("GUSSET_PYTEST_SITE")])

import pytest  # pants: no-infer-dep


class Checks:
    def __init__(self, stack: str, kind: str) -> None:
        self.problems: list[str] = []
        self._stack = stack
        self._kind = kind
        self._missing: set[str] = set()
        self._ran: dict[str, bool] = {}  # By file: whether any of its cases did.
        self._memory_fraction = os.environ.get("GUSSET_MEMORY_FRACTION")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        """torch has no variable for a memory limit that all of its releases read."""
        torch = sys.modules.get("torch")
        if self._memory_fraction and torch and torch.cuda.is_available():
            torch.cuda.set_per_process_memory_fraction(float(self._memory_fraction))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped:
            self._ran.setdefault(report.fspath, False)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        ran = report.when == "call" and (not report.skipped or hasattr(report, "wasxfail"))
        self._ran[report.fspath] = ran or self._ran.get(report.fspath, False)

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        error = call.excinfo.value if call.excinfo else None
        while error and not isinstance(error, ModuleNotFoundError):
            error = error.__cause__ or error.__context__
        if isinstance(error, ModuleNotFoundError) and error.name:
            self._missing.add(error.name)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        codes = pytest.ExitCode
        if self._kind == "cpu" or session.exitstatus not in (codes.OK, codes.NO_TESTS_COLLECTED):
            return
        causes = [f"every case in {file} skipped" for file, ran in self._ran.items() if not ran]
        causes = causes or list(_fallbacks(self._kind))
        if not self._ran and session.exitstatus == codes.OK:
            causes = ["no case ran"]
        self.problems = [f"this is a {self._kind.upper()} test, but {cause}." for cause in causes]
        if self.problems:
            session.exitstatus = codes.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for problem in self.problems:
            terminalreporter.write_line(f"FAILED: {problem}", red=True)
        for name in sorted(self._missing):
            terminalreporter.write_line(
                f"`import {name}` failed: it is not in the part of the stack {self._stack} that "
                "this test was given. If it is a package, add its name to the requirements.txt of "
                "your python_requirements and to the stack's `requirements`, and run ./pants "
                "generate-lockfiles. If Pants cannot see the import, also add it to the test's "
                "`dependencies`."
            )


def _fallbacks(kind: str) -> Iterator[str]:
    """Frameworks that the test used and that have only the CPU."""
    jax, torch, torch_xla = map(sys.modules.get, ("jax", "torch", "torch_xla"))
    if torch_xla and kind == "tpu":  # It imports JAX for its own ends.
        if torch_xla.runtime.device_type() != "TPU":
            yield "torch_xla fell back to the CPU"
    # Beside a framework that has the GPU, another is often there for data loading alone.
    elif torch and kind == "gpu" and torch.cuda.is_initialized():
        return
    elif jax:
        try:
            if jax.default_backend() == "cpu":
                yield "JAX fell back to the CPU"
        except Exception as error:
            yield f"JAX cannot use one: {error}"
    elif torch and kind == "gpu" and not torch.cuda.is_available():
        yield "torch cannot use CUDA and fell back to the CPU"


@contextmanager
def _measured(settings: dict[str, Any]) -> Iterator[None]:
    """coverage.py is Gusset's own copy, loaded by path so that nothing else of Gusset's is seen."""
    spec = importlib.util.spec_from_file_location("coverage", settings["package"])
    assert spec and spec.loader
    sys.modules["coverage"] = coverage = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(coverage)
    measure = coverage.Coverage(settings["data"], config_file=settings["config"] or False)
    measure.set_option("run:relative_files", True)
    measure.set_option("run:parallel", False)
    measure.set_option("run:disable_warnings", ["no-data-collected", "module-not-imported"])
    if settings["sources"]:
        measure.set_option("run:source", settings["sources"])
    elif not measure.get_option("run:source") and not measure.get_option("run:include"):
        measure.set_option("run:include", ["./*"])
    measure.start()
    try:
        yield
    finally:
        measure.stop()
        measure.save()


def main(settings: dict[str, Any], arguments: list[str]) -> int:
    checks = Checks(settings["stack"], settings["kind"])
    with _measured(settings["coverage"]) if "coverage" in settings else nullcontext():
        status = pytest.main(arguments, plugins=[checks])
    with open(settings["problems"], "w") as file:
        file.write("\n".join(checks.problems))
    return status


if __name__ == "__main__":
    # On a timeout, show where every thread was. pytest will redirect descriptor 2, so copy it.
    faulthandler.register(signal.SIGTERM, os.dup(2), chain=True)
    sys.exit(main(json.loads(sys.argv.pop(1)), sys.argv[1:]))
