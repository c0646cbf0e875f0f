"""The pytest plugin that tells the runner what became of each case, and of the devices.

It runs in the stack's environment, so it imports nothing of Gusset.
"""

import importlib.util
import json
import os
import subprocess
import sys
import traceback
from collections import Counter
from collections.abc import Generator, Iterator
from typing import Any

import pytest  # pants: no-infer-dep

_TORCH_HAS_CUDA = "import sys, torch; sys.exit(not torch.cuda.is_available())"
_GPU_RUNTIMES = {"gpu": "CUDA", "amdgpu": "ROCm"}  # `torch.cuda` serves both.
_ONLY_LOOKING = ("collectonly", "setuponly", "showfixtures", "show_fixtures_per_test")
_SHARED = ("ignored", "sharded")  # What `pytest_share.py` finds in a worker of pytest-xdist.


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests() -> Generator[None, Any, None]:
    if failure := (yield).excinfo:
        _tell(failure[1], "", has_failed=True)


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(CaseTracker(**json.loads(os.environ["GUSSET_CHECKS"])))


class CaseTracker:
    def __init__(self, kind: str, session_file: str) -> None:
        self._kind, self._session_file, self._pid = kind, session_file, os.getpid()
        self._selected: Counter[str] = Counter()
        self._ended: Counter[str] = Counter()
        self._failed = self._interrupted = False
        self._ran: set[str] = set()  # Files.
        self._skipped: dict[str, str] = {}  # The first reason in each file.
        self._ran_cases: set[str] = set()
        self._skipped_cases: dict[str, str] = {}
        self._chosen: dict[str, list[str]] = {"deselected": [], "other_half": []}
        self._with_subtests: set[str] = set()
        self._start = os.getcwd()
        self._from_workers: list[str] | None = None
        self._memory_fraction = os.environ.get("GUSSET_MEMORY_FRACTION")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        """Set torch's memory limit, for which not all of its releases read a variable."""
        torch = sys.modules.get("torch")
        if self._memory_fraction and torch and torch.cuda.is_available():
            torch.cuda.set_per_process_memory_fraction(float(self._memory_fraction))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._selected = Counter(item.nodeid for item in session.items)

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        for item in items:
            kind = "other_half" if hasattr(item, "gusset_is_for_the_other_half") else "deselected"
            self._chosen[kind].append(self._case(_file_of(item), item.nodeid))

    def _case(self, file: str, nodeid: str) -> str:
        """Name a case from the build root. pytest names it from the directory of its settings."""
        return os.path.relpath(file, self._start) + "".join(nodeid.partition("::")[1:])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._selected = Counter(ids)

    # A report names its file only from pytest's root directory, and not at all outside that.
    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        (yield).get_result().gusset_file = _file_of(collector)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        report.gusset_file = _file_of(item)
        if call.excinfo:
            output = "\n".join(text for _, text in report.sections)
            _tell(call.excinfo.value, output, has_failed=report.failed)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._note(report, ran=False)
        if report.skipped and isinstance(report.longrepr, (tuple, list)):
            sys.audit("gusset.error", report.longrepr[2])
            sys.audit("gusset.tell", "skips", report.longrepr[2])

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """An expected failure counts as skipped. On devices, a case counts through its subtests."""
        is_subtest = hasattr(report, "context")
        if is_subtest and self._kind != "cpu":
            self._with_subtests.add(report.nodeid)
        if not is_subtest and (
            report.failed or report.skipped or (report.passed and report.when == "call")
        ):
            self._ended[report.nodeid] += 1
        counts = report.when == "call" and (is_subtest or report.nodeid not in self._with_subtests)
        self._note(report, ran=counts and not report.skipped)

    def _note(self, report: Any, *, ran: bool) -> None:
        path = getattr(report, "gusset_file", None) or report.fspath or "."
        file, case = os.path.relpath(path, self._start), self._case(path, report.nodeid)
        is_skip = report.skipped and isinstance(report.longrepr, (tuple, list))
        if is_skip and not hasattr(report, "context"):
            self._skipped_cases[case] = report.longrepr[2].removeprefix("Skipped: ")[:200]
        elif report.when == "call":
            self._ran_cases.add(case)
        self._failed |= report.failed
        if ran:
            self._ran.add(file)
        elif report.skipped:
            self._skipped.setdefault(file, report.longrepr[2] if is_skip else "Expected to fail")

    def pytest_keyboard_interrupt(self) -> None:
        """Note an interruption. pytest calls this for `pytest.exit` too."""
        self._interrupted = True

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        if call.when == "collect" and call.excinfo:
            _tell(call.excinfo.value, "", has_failed=True)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        found = getattr(node, "workeroutput", {}).get("gusset", {})
        self._from_workers = sorted({*(self._from_workers or ()), *found.get("fallbacks", ())})
        self._chosen.update({k: found[k] for k in (*self._chosen, *_SHARED) if k in found})

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if os.getpid() != self._pid:  # A test forked, and the child has run on into pytest.
            return
        fallbacks = self._from_workers
        if fallbacks is None:
            # A shard may have only cases that skip, and fails for that only if it has no device.
            has_cases = self._ran or "sharded" in sys.modules["gusset_share"].found
            used = self._kind != "cpu" and has_cases and not self._failed
            fallbacks = list(_fallbacks(self._kind)) if used else []
        found = {
            "selected": sum(self._selected.values()),
            "unfinished": sorted(self._selected - self._ended),
            "failed": self._failed,
            "interrupted": self._interrupted,
            "ran": sorted(self._ran),
            "skipped": sorted(self._skipped.items()),
            "only_looked": any(session.config.getoption(name, False) for name in _ONLY_LOOKING),
            "fallbacks": fallbacks,
            "ran_cases": sorted(self._ran_cases - self._skipped_cases.keys()),
            "skipped_cases": sorted(self._skipped_cases.items()),
            **sys.modules["gusset_share"].found,
            **self._chosen,
        }
        if (to_controller := getattr(session.config, "workeroutput", None)) is not None:
            to_controller["gusset"] = found
        else:
            with open(self._session_file, "w") as file:
                json.dump(found, file)


def _tell(error: BaseException, output: str, *, has_failed: bool) -> None:
    """Have `lookup_hook.py` note why a case failed or skipped."""
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and len(causes) < 10:
        causes.append(cause)
    errors: list[str] = []
    for cause in causes:
        if isinstance(cause, ModuleNotFoundError) and cause.name and has_failed:
            frames = traceback.extract_tb(cause.__traceback__)
            if importers := [frame for frame in frames if "importlib" not in frame.filename]:
                origin = f"{importers[-1].filename}:{importers[-1].lineno}"
                sys.audit("gusset.tell", "failed_imports", f"{cause.name} {origin}")
        if isinstance(cause, (pytest.skip.Exception, pytest.xfail.Exception)):
            errors.append(str(cause))
        # pytest's own error for a module quotes its traceback, with the code's comments.
        elif type(cause).__name__ != "CollectError":
            errors += traceback.format_exception_only(type(cause), cause)
        if isinstance(cause, subprocess.CalledProcessError):
            errors += map(os.fsdecode, filter(None, (cause.output, cause.stderr)))
    text = "\n".join([*errors, output])
    sys.audit("gusset.error", text)
    sys.audit("gusset.tell", "failures" if has_failed else "skips", text)


def _file_of(node: Any) -> str:
    return str(getattr(node, "path", None) or node.fspath)  # pytest 6 has only the latter.


def _fallbacks(kind: str) -> Iterator[str]:
    """Describe each framework that the test used and that has only the CPU."""
    jax, torch, torch_xla = map(sys.modules.get, ("jax", "torch", "torch_xla"))
    is_gpu, runtime = kind in _GPU_RUNTIMES, _GPU_RUNTIMES.get(kind)
    if torch_xla and kind == "tpu":  # It imports JAX for its own ends.
        if torch_xla.runtime.device_type() != "TPU":
            yield "torch_xla fell back to the CPU"
    # Beside a framework that has the GPU, another is often there for data loading alone.
    elif torch and is_gpu and torch.cuda.is_initialized():
        return
    elif jax:
        try:
            if jax.default_backend() == "cpu":
                yield "JAX fell back to the CPU"
        except Exception as error:
            yield f"JAX cannot use one: {error}"
    elif torch and is_gpu and not torch.cuda.is_available():
        yield f"torch cannot use {runtime} and fell back to the CPU"
    elif not torch and is_gpu and importlib.util.find_spec("torch"):
        # It may have been used through torchrun. JAX is told its platform, and fails by itself.
        tried = subprocess.run([sys.executable, "-c", _TORCH_HAS_CUDA], capture_output=True)
        if tried.returncode and not importlib.util.find_spec("jax"):
            yield f"torch cannot use {runtime}, so any process that imported it used the CPU"
