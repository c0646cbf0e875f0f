"""A fresh directory with a source tree and its build environment, and the commands run in it."""

from __future__ import annotations

import os
import re
import subprocess
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyproject_hooks
import tomllib

from gusset import codec
from gusset.errors import GussetError
from gusset.stacks.builds.spec import Recipe
from gusset.stacks.sources.trees import check_out
from gusset.store import urls
from gusset.store.environments import create_environment
from gusset.store.fetch import Fetcher
from gusset.store.files import decode_text

_DEFAULT_BUILD_SYSTEM = {
    "requires": ["setuptools"],
    "build-backend": "setuptools.build_meta:__legacy__",
}
_LOG_LINES_SHOWN = 60


class BuildError(GussetError):
    pass


def build_system(project: Path) -> dict[str, Any]:
    path = project / "pyproject.toml"
    try:
        document = tomllib.loads(decode_text(path.read_bytes())) if path.exists() else {}
    except tomllib.TOMLDecodeError as error:
        raise GussetError(f"The pyproject.toml of {project.name} is malformed: {error}") from None
    declared = document.get("build-system", {})
    if "build-backend" not in declared:
        declared["requires"] = [*declared.get("requires", ()), "setuptools"]
    return {**_DEFAULT_BUILD_SYSTEM, **declared}


@dataclass(frozen=True)
class Workshop:
    name: str
    project: Path
    output: Path
    log: Path
    places: Mapping[str, str]
    variables: Mapping[str, str]

    def expand(self, text: str) -> str:
        """Fill in `{site_packages}` and the like. Other braces are the user's text, and stay."""
        return re.sub(r"\{([\w:.-]+)\}", lambda match: self.places.get(match[1], match[0]), text)

    def run(
        self,
        cmd: Sequence[str],
        cwd: str | None = None,
        extra_environ: Mapping[str, str] | None = None,
    ) -> None:
        variables = {name: self.expand(value) for name, value in self.variables.items()}
        with self.log.open("ab") as log:
            try:
                status = subprocess.call(
                    cmd,
                    cwd=cwd or self.project,
                    env={**variables, **(extra_environ or {})},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            except (FileNotFoundError, PermissionError) as error:
                raise self.failure(f"cannot run {cmd[0]}: {error.strerror}") from None
        if status:
            raise self.failure(f"exit code {status}")

    def hooks(self) -> pyproject_hooks.BuildBackendHookCaller:
        # They are for the project's authors, and would otherwise be printed among Gusset's errors.
        warnings.filterwarnings("ignore", category=pyproject_hooks.BuildBackendWarning)
        system = build_system(self.project)
        return pyproject_hooks.BuildBackendHookCaller(
            str(self.project),
            system["build-backend"],
            system.get("backend-path"),
            runner=self.run,
            python_executable=self.places["python"],
        )

    def failure(self, cause: str) -> BuildError:
        lines = urls.redact(self.log.read_text(errors="replace")).splitlines()
        shown = "".join(f"  | {line}\n" for line in lines[-_LOG_LINES_SHOWN:])
        return BuildError(
            f"Building {self.name} failed ({cause}). The end of its log, {self.log}:\n{shown}"
            f'Its settings are the stack\'s builds={{"{self.name}": {{...}}}}.'
        )


@contextmanager
def workshop(fetcher: Fetcher, recipe: Recipe, version: str = "") -> Iterator[Workshop]:
    name, interpreter = recipe.tree.name, recipe.environment.interpreter
    log = fetcher.store.path("logs", f"{name}-{codec.digest(recipe)[:12]}-{os.getpid()}.log")
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_bytes(b"")
    with fetcher.store.scratch() as scratch:
        venv, output, home = scratch / "env", scratch / "output", scratch / "home"
        for directory in (output, home, scratch / "src"):
            directory.mkdir()
        # Its own environment, in case the build installs into it.
        create_environment(fetcher, recipe.environment, venv, venv)
        projects = {
            tree.name: check_out(fetcher, tree, scratch / "src" / tree.name).project
            for tree in (recipe.tree, *recipe.other_trees)
        }
        places = {
            "prefix": venv,
            "python": venv / "bin/python",
            "site_packages": venv / interpreter.site_packages,
            "output": output,
            "source": projects[name],
            **{f"source:{other}": path for other, path in projects.items()},
        }
        network = fetcher.machine.client_environ()
        variables = {
            **{
                key: value
                for key, value in network.items()
                if key.endswith(("_proxy", "CERT_FILE"))
            },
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
            # Tags that were fetched since the lock must not change the version.
            **({"SETUPTOOLS_SCM_PRETEND_VERSION": version} if version else {}),
            **dict(recipe.env),
        }
        shop = Workshop(
            name, projects[name], output, log, {k: str(v) for k, v in places.items()}, variables
        )
        try:
            yield shop
        except pyproject_hooks.BackendUnavailable as error:
            log.write_text(error.traceback)
            raise shop.failure("its build backend cannot be imported") from None
    log.unlink()
