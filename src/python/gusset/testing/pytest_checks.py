"""The pytest plugin that fails a GPU or TPU test which used none, and explains missing imports.

It runs in the stack's environment, so it imports nothing of Gusset.
"""

from __future__ import annotations

import importlib.util
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import pytest  # pants: no-infer-dep

_TORCH_HAS_CUDA = "import sys, torch; sys.exit(not torch.cuda.is_available())"


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Checks(**json.loads(os.environ["GUSSET_CHECKS"])))


class Checks:
    def __init__(self, stack: str, kind: str, problems_file: str) -> None:
        self._stack, self._kind, self._problems_file = stack, kind, problems_file
        self._problems: list[str] = []
        self._missing: set[str] = set()
        self._ran: dict[str, bool] = {}  # By file: whether any of its cases did.
        self._with_subtests: set[str] = set()
        self._from_workers: list[str] | None = None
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
        """An expected failure counts as skipped, and a case with subtests counts through those."""
        is_subtest = hasattr(report, "context")
        if is_subtest:
            self._with_subtests.add(report.nodeid)
        counts = report.when == "call" and (is_subtest or report.nodeid not in self._with_subtests)
        ran = counts and not report.skipped
        self._ran[report.fspath] = ran or self._ran.get(report.fspath, False)

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        error = call.excinfo.value if call.excinfo else None
        while error and not isinstance(error, ModuleNotFoundError):
            error = error.__cause__ or error.__context__
        if isinstance(error, ModuleNotFoundError) and error.name:
            self._missing.add(error.name)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        found = getattr(node, "workeroutput", {}).get("gusset_fallbacks", [])
        self._from_workers = sorted({*(self._from_workers or ()), *found})

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        codes = pytest.ExitCode
        if self._kind == "cpu" or session.exitstatus not in (codes.OK, codes.NO_TESTS_COLLECTED):
            return
        if (to_controller := getattr(session.config, "workeroutput", None)) is not None:
            to_controller["gusset_fallbacks"] = list(_fallbacks(self._kind))
            return
        causes = [f"every case in {file} skipped" for file, ran in self._ran.items() if not ran]
        if not self._ran and session.exitstatus == codes.OK:
            causes = ["no case ran"]
        if not causes:
            causes = (
                list(_fallbacks(self._kind)) if self._from_workers is None else self._from_workers
            )
        self._problems = [f"this is a {self._kind.upper()} test, but {cause}." for cause in causes]
        if self._problems:
            session.exitstatus = codes.TESTS_FAILED
            with open(self._problems_file, "w") as file:
                file.write("\n".join(self._problems))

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
    elif not torch and kind == "gpu" and importlib.util.find_spec("torch"):
        # It may have been used through torchrun. JAX is told its platform, and fails by itself.
        tried = subprocess.run([sys.executable, "-c", _TORCH_HAS_CUDA], capture_output=True)
        if tried.returncode and not importlib.util.find_spec("jax"):
            yield "torch cannot use CUDA, so any process that imported it fell back to the CPU"
