"""Adopting other people's projects from their sdists, and holding each case against bare pytest."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import tarfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from xml.etree import ElementTree

from uv import find_uv_bin

from gusset.launcher.install import outside_pants
from gusset.model.stacks.pins import Package
from harness import Checkout

# Between them: four build backends, flat and src layouts, a uv.lock, entry points, a version
# file that the build writes, and a C extension.
SMALL = (
    Package(
        "click",
        "8.5.1",
        "click-8.5.1.tar.gz",
        "9bbfada76703fd1d784b83eea012e3e8c6a001a876543ef104fa56aaaeb072b4",
    ),
    Package(
        "markdown",
        "3.11.5",
        "markdown-3.11.5.tar.gz",
        "83f67474e06186dd2e60ff10c324dcdb90342479a83d9d16413b39ab3e4899d8",
    ),
    Package(
        "markupsafe",
        "3.0.4",
        "markupsafe-3.0.4.tar.gz",
        "2e9ad7dd851bf45fab9f75cbff4cb493fee9979e8d8c7c9c3ee119022518edd6",
    ),
    Package(
        "termcolor",
        "3.4.0",
        "termcolor-3.4.0.tar.gz",
        "06089fbd67abe6b4b3547771a2119880ddec0da03b2649c4462d2b9a94b05af5",
    ),
    Package(
        "tomlkit",
        "0.15.3",
        "tomlkit-0.15.3.tar.gz",
        "b3c3020ec1a4bd469d12e31fb4da938e7f6ba758cdbec3fd9047db63120eaf81",
    ),
)
CLICK, TOMLKIT = SMALL[0], SMALL[-1]
OPTAX = Package(
    "optax",
    "0.2.9",
    "optax-0.2.9.tar.gz",
    "fcaa7e34c37ab2875c72d91e55374ff02a7ef6463b79fdb45bd3d65c6d4d61c5",
)

Cases = dict[tuple[str, str], str]


class Trial:
    """One project, in two copies: one that Gusset adopts, and one for pip and pytest alone."""

    def __init__(self, gusset: Checkout, source: Path) -> None:
        self.gusset, self.adopted = gusset, source
        self.bare, self.venv = (source.with_name(f"{source.name}-{n}") for n in ("bare", "venv"))
        shutil.copytree(source, self.bare, symlinks=True)

    def run(self, *command: str | Path, cwd: Path | None = None, **variables: str) -> str:
        """Run a command. Returns its output if it fails, and else nothing."""
        environ = {**self.gusset.environ, **variables}
        done = subprocess.run(
            command, cwd=cwd or self.adopted, env=environ, capture_output=True, text=True
        )
        return f"{command} failed:\n{done.stdout}{done.stderr}" if done.returncode else ""

    def adopt(self) -> str:
        """Type what the manual says. Returns the output of the first command that fails."""
        return (
            self.run(self.gusset.root / "gusset", "init", ".")
            or self.run("./pants", "generate-lockfiles")
            or self.run("./gusset", "cache", "fetch", self.stack)
        )

    @property
    def stack(self) -> str:
        return re.findall(r'name="(\w+)"', (self.adopted / "3rdparty/BUILD").read_text())[0]

    def install_bare(self) -> str:
        """Install the same versions with uv, and the project as its README would have it."""
        lock = self.adopted / "3rdparty/locks" / self.stack / "linux-amd64.txt"
        machine, uv = outside_pants().machine, find_uv_bin()
        variables = {**machine.client_environ(), "UV_DEFAULT_INDEX": machine.index_url}
        variables["UV_CACHE_DIR"] = str(self.gusset.scratch / "uv")
        export = self.adopted / "dist/export/python/virtualenvs" / self.stack
        install = (uv, "pip", "install", "--no-config", "--compile-bytecode", "-p", self.venv)
        return (
            self.run("./pants", "export", f"--resolve={self.stack}")
            or self.run(
                uv, "venv", "--no-config", "-p", (export / "bin/python").resolve(), self.venv
            )
            or self.run(*install, "--no-deps", "-r", lock, **variables)
            or self.run(*install, "pytest-xdist", **variables)
            or self.run(*install, "--no-deps", "-e", self.bare, **variables)
        )

    def with_gusset(self, specs: Sequence[str] = ("::",)) -> tuple[Cases, float]:
        shutil.rmtree(self.adopted / "dist/test", ignore_errors=True)
        started = time.perf_counter()
        self.run("./pants", "test", "--report", *specs)
        seconds = time.perf_counter() - started
        reports = (self.adopted / "dist/test/reports").glob("*.xml")
        return _cases([path for path in reports if ".smoke." not in path.name]), seconds

    def with_pytest(self, *arguments: str, **variables: str) -> tuple[Cases, float]:
        report, started = self.venv / "junit.xml", time.perf_counter()
        self.run(
            *(self.venv / "bin/python", "-m", "pytest", f"--junit-xml={report}", *arguments),
            cwd=self.bare,
            JAX_PLATFORMS="cpu",
            PATH=f"{self.venv}/bin:/usr/local/bin:/usr/bin:/bin",
            **variables,
        )
        return _cases([report]), time.perf_counter() - started

    def with_files_alone(self, ours: Cases, theirs: Cases) -> Cases:
        """Run each file with a differing case alone, as Gusset does. Some tests need an order."""
        modules = {
            str(path.relative_to(self.bare).with_suffix("")).replace("/", ".") + ".": path
            for path in self.bare.rglob("*.py")
        }
        differing = [case for case in {*ours, *theirs} if ours.get(case) != theirs.get(case)]
        for module, path in modules.items():
            if any(".".join(case).startswith(module) for case in differing):
                others = {c: theirs[c] for c in theirs if not ".".join(c).startswith(module)}
                theirs = others | self.with_pytest(str(path))[0]
        return theirs

    def stop(self) -> None:
        for file in self.adopted.glob(".pids/*/pantsd/pid"):
            with suppress(ProcessLookupError):
                os.kill(int(file.read_text()), signal.SIGKILL)


def _cases(reports: Sequence[Path]) -> Cases:
    return {
        (case.get("classname", ""), case.get("name", "")): next(
            (kind for kind in ("failure", "error", "skipped") if case.find(kind) is not None),
            "pass",
        )
        for report in reports
        for case in ElementTree.parse(report).iter("testcase")
        if not case.get("name", "").endswith(".py")  # Gusset's entry for a file that has no case.
    }


def compare(name: str, ours: Cases, theirs: Cases) -> None:
    every = {*ours, *theirs}
    differing = sorted(case for case in every if ours.get(case) != theirs.get(case))
    print(f"| {name}: cases that agree | {len(every) - len(differing):,} of {len(every):,} | all |")
    for case in differing[:5]:
        print(f"| - {'::'.join(case)} | {ours.get(case)} | {theirs.get(case)} |")


@contextmanager
def adopted(repo: Checkout, sdist: Package) -> Iterator[Trial]:
    """Adopt a project with no edit, and install it for bare pytest too."""
    with tarfile.open(outside_pants().package(sdist)) as archive:
        archive.extractall(repo.scratch / "sdists", filter="data")
    trial = Trial(repo, repo.scratch / "sdists" / sdist.filename.removesuffix(".tar.gz"))
    try:
        if failure := trial.adopt() or trial.install_bare():
            raise SystemExit(f"{sdist} needs an edit:\n{failure}")
        yield trial
    finally:
        trial.stop()


def _measure(repo: Checkout, sdist: Package) -> None:
    with adopted(repo, sdist) as trial:
        ours, _ = trial.with_gusset()
        theirs, _ = trial.with_pytest("-n", "2")
        compare(str(sdist), ours, trial.with_files_alone(ours, theirs))
        again, _ = trial.with_gusset(["--force", "::"])
        compare(f"{sdist}, from the compilation cache", again, ours)
        has_image = not trial.run("./pants", "package", "::")
        print(f"| {sdist}: `package ::` | {'works' if has_image else 'fails (missed)'} | works |")


def measure(repo: Checkout) -> None:
    """Small projects from the index, adopted with no edit, with each case held against pytest"""
    for sdist in SMALL:
        _measure(repo, sdist)


def measure_optax(repo: Checkout) -> None:
    """The same for all of optax"""
    _measure(repo, OPTAX)
