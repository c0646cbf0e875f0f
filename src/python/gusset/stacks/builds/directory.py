"""The fresh directory in which a build runs, with its environment and its log."""

import os
import re
import subprocess
import uuid
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyproject_hooks

from gusset import urls
from gusset.errors import GussetError
from gusset.files import decode_text
from gusset.model.platforms import SYSTEM_PATH
from gusset.model.stacks.pins import Environment
from gusset.sandboxes.bubblewrap import Bubblewrap
from gusset.stacks.builds import failures
from gusset.stacks.builds.sandboxed import BuildSandbox
from gusset.stacks.reading.toml_files import entry, parse_toml
from gusset.store.context import Context
from gusset.store.install.environments import create_environment
from gusset.store.install.interpreters import ensure_interpreter

_DEFAULT_BACKEND = "setuptools.build_meta:__legacy__"
_LOCK = "./pants generate-lockfiles --gusset-keep-pins"


class BuildError(GussetError):
    pass


def build_system(project: Path) -> dict[str, Any]:
    path = project / "pyproject.toml"
    name = f"The pyproject.toml of {project.name}"
    document = parse_toml(name, decode_text(path.read_bytes(), name)) if path.exists() else {}
    declared = entry(name, document, "build-system", dict)
    entry(name, declared, "requires", list)
    if "build-backend" not in declared:
        declared["requires"] = [*declared.get("requires", ()), "setuptools"]
    return {"requires": ["setuptools"], "build-backend": _DEFAULT_BACKEND, **declared}


@dataclass(frozen=True)
class BuildDirectory:
    name: str
    project: Path
    output: Path
    log: Path
    placeholders: Mapping[str, Path]
    variables: Mapping[str, str]
    settings: str  # Where the user gives it `system_packages` and the like.
    sandbox: BuildSandbox | None = None

    @property
    def scratch(self) -> Path:
        return self.output.parent

    def inside(self, path: Path | str) -> str:
        """Return the name that the build's own programs have for a path."""
        return self.sandbox.inside(str(path)) if self.sandbox else str(path)

    def expand(self, text: str) -> str:
        """Fill in `{site_packages}` and the like. Other braces are the user's text, and stay."""
        known = self.placeholders
        return re.sub(r"\{([\w:.-]+)\}", lambda m: self.inside(known.get(m[1], m[0])), text)

    def expand_values(self, pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
        return {name: self.expand(value) for name, value in pairs}

    def run(
        self,
        cmd: Sequence[str],
        cwd: str | None = None,
        extra_environ: Mapping[str, str] | None = None,
        *,
        is_hook: bool = False,
    ) -> None:
        environ = {**self.expand_values(self.variables.items()), **(extra_environ or {})}
        cwd = cwd or str(self.project)
        with self.log.open("ab") as log, ExitStack() as stack:
            command = cmd
            if self.sandbox:
                invocation = self.sandbox.invocation(cmd, environ, cwd, is_hook=is_hook)
                command, environ = stack.enter_context(invocation)
            try:
                status = subprocess.call(
                    command, cwd=cwd, env=environ, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )
            except (FileNotFoundError, PermissionError) as error:
                raise self.failure(f"cannot run {cmd[0]}: {error.strerror}") from None
        if status:
            raise self.failure(f"exit code {status}")

    def hooks(self) -> pyproject_hooks.BuildBackendHookCaller:
        # These warnings are for the project's authors, and would appear among Gusset's errors.
        warnings.filterwarnings("ignore", category=pyproject_hooks.BuildBackendWarning)
        system = build_system(self.project)
        return pyproject_hooks.BuildBackendHookCaller(
            str(self.project),
            system["build-backend"],
            system.get("backend-path"),
            runner=partial(self.run, is_hook=True),
            python_executable=str(self.placeholders["python"]),
        )

    def failure(self, cause: str) -> BuildError:
        text = urls.redact(self.log.read_text(errors="replace"))
        text = text.replace(f"{self.inside(self.project)}/", "")
        errors, program = failures.compilers_errors(text), failures.missing_program(text)
        lines = "".join(f"  | {line}\n" for line in errors or failures.last_lines(text))
        if program in ("nvcc", "cargo") or (program and not errors):
            cause, fix = f"it needs the program `{program}`", self._fix_for(program)
        elif errors:
            cause, fix = "a compiler's error", ""
            if self.sandbox and re.search(r"fatal error: .*: No such file|Could NOT find", lines):
                fix = f"Add the missing Debian package to `system_packages` in {self.settings}."
        else:
            fix = f"Its settings are in {self.settings}."
            if "No module named" in text:
                fix += f" If its requirements have changed, run {_LOCK}"
            elif "--offline" in text:
                fix += " All its crates must be in a Cargo.lock that git does not ignore."
            if self.sandbox:
                fix += (
                    "\nIt ran in a sandbox, with Debian's g++, git and make. If it needs more, set "
                    "`system_packages`, `network` or `sandbox` there."
                )
        part = "From" if errors else "The end of"
        title = f"Building {self.name} failed ({cause}). {part} its log, {self.log}:"
        return BuildError(f"{title}\n{lines}{fix}".strip())

    def refusal(self, cause: str, fix: str) -> BuildError:
        with self.log.open("a") as log:
            log.write(f"{cause}\n")
        return BuildError(f"Building {self.name} failed: {cause}.\n{fix}\nIts log is {self.log}")

    def _fix_for(self, program: str) -> str:
        if program == "nvcc":
            return (
                "A build gets it if it had .cu files when it was locked, unless `sandbox` is False "
                f"in {self.settings}, or the stack's torch is for the CPU.\nCheck the stack's "
                f"`accelerator`, then run {_LOCK}"
            )
        if program in ("cargo", "rustc"):
            return (
                "A build gets Rust if it requires maturin or setuptools-rust. Add one to its build "
                f"requirements or in {self.settings}, then run {_LOCK}"
            )
        if not self.sandbox:
            return "It ran without a sandbox, so install that on this machine."
        return f"Add its Debian package to `system_packages` in {self.settings}, then run {_LOCK}"


@contextmanager
def empty_build_directory(
    context: Context,
    name: str,
    environment: Environment,
    settings: str,
    bubblewrap: Bubblewrap | None,
) -> Iterator[BuildDirectory]:
    """Install a build's environment. The caller puts the source at `project`."""
    log = context.store.path("logs", f"{name}-{uuid.uuid4().hex[:12]}-{os.getpid()}.log")
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_bytes(b"")
    with context.store.scratch() as scratch:
        venv, output, home = scratch / "env", scratch / "output", scratch / "home"
        for directory in (output, home, scratch / "src"):
            directory.mkdir()
        # The environment is not shared, in case the build installs into it.
        create_environment(context, environment, venv, None if bubblewrap else venv)
        sandbox = None
        if bubblewrap:
            python = ensure_interpreter(context, environment.interpreter, mounted=True)
            sandbox = BuildSandbox(bubblewrap, scratch, venv, python.parents[1])
        placeholders = {
            "prefix": venv,
            "python": venv / "bin/python",
            "site_packages": venv / environment.interpreter.site_packages,
            "output": output,
        }
        network = context.machine.client_environ()
        if bubblewrap:
            network = (network if bubblewrap.network else {}) | {"PATH": SYSTEM_PATH}
        variables = {
            **{key: network[key] for key in network if key.endswith(("_proxy", "CERT_FILE"))},
            "PATH": f"{venv}/bin:{network.get('PATH', os.defpath)}",
            "HOME": str(home),
            "TMPDIR": str(home),
            "LANG": "C.UTF-8",
            "VIRTUAL_ENV": str(venv),
            "PYTHONHASHSEED": "0",
            "PYTHONUNBUFFERED": "1",
            "SOURCE_DATE_EPOCH": "946684800",
            # A setup.py that imports JAX must not take the machine's devices or ask where it is.
            "JAX_PLATFORMS": "cpu",
            "CUDA_VISIBLE_DEVICES": "",
        }
        project = scratch / "src" / name
        build = BuildDirectory(
            name, project, output, log, placeholders, variables, settings, sandbox
        )
        try:
            yield build
        except pyproject_hooks.BackendUnavailable as error:
            log.write_text(error.traceback)
            raise build.failure("its build backend cannot be imported") from None
    log.unlink()
