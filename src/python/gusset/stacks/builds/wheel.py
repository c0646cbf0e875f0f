"""Building a wheel, in a fresh directory that has its source and its build environment."""

import os
import re
import shutil
import subprocess
import uuid
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyproject_hooks

from gusset import urls
from gusset.errors import GussetError
from gusset.files import decode_text
from gusset.model.builds import OUTPUT, BuildRequest, Recipe
from gusset.model.platforms import SYSTEM_PATH
from gusset.model.stacks.pins import Environment, canonical_name
from gusset.sandboxes.bubblewrap import Bubblewrap
from gusset.stacks.builds.sandboxed import BuildSandbox
from gusset.stacks.reading.toml_files import entry, parse_toml
from gusset.stacks.sources.trees import check_out
from gusset.store.context import Context
from gusset.store.install.environments import create_environment
from gusset.store.install.interpreters import ensure_interpreter

_DEFAULT_BACKEND = "setuptools.build_meta:__legacy__"
_LOG_LINES_SHOWN = 60
# Of a traceback, only the project's own lines and the error say anything to its author.
_FRAMES_OF_TOOLS = re.compile(
    r'(?m)^Traceback \(most recent call last\):\n|^  File "(.*/lib/python3|<frozen).*\n(    .*\n)*'
)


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
    fix: str  # The last line of an error.
    sandbox: BuildSandbox | None = None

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
        text = _FRAMES_OF_TOOLS.sub("", self.log.read_text(errors="replace"))
        lines = urls.redact(text).splitlines()
        shown = "".join(f"  | {line}\n" for line in lines[-_LOG_LINES_SHOWN:])
        return BuildError(
            f"Building {self.name} failed ({cause}). The end of its log, {self.log}:\n{shown}"
            f"{self.fix}"
        )


@contextmanager
def empty_build_directory(
    context: Context, name: str, environment: Environment, fix: str, bubblewrap: Bubblewrap | None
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
        build = BuildDirectory(name, project, output, log, placeholders, variables, fix, sandbox)
        try:
            yield build
        except pyproject_hooks.BackendUnavailable as error:
            log.write_text(error.traceback)
            raise build.failure("its build backend cannot be imported") from None
    log.unlink()


@contextmanager
def build_directory(
    context: Context, recipe: Recipe, version: str = "", bubblewrap: Bubblewrap | None = None
) -> Iterator[BuildDirectory]:
    name = recipe.tree.name
    fix = f'Its settings are the stack\'s builds={{"{name}": {{...}}}}.'
    if bubblewrap:
        fix += (
            "\nIt ran in a sandbox, with Debian's g++, git and make. If it needs more, set "
            '"system_packages": [...], "network": True or "sandbox": False there.'
        )
    with empty_build_directory(context, name, recipe.environment, fix, bubblewrap) as build:
        projects = {
            tree.name: check_out(context, tree, build.project.with_name(tree.name)).project
            for tree in (recipe.tree, *recipe.other_trees)
        }
        placeholders = {
            **build.placeholders,
            "source": projects[name],
            **{f"source:{other}": path for other, path in projects.items()},
        }
        variables = {
            **build.variables,
            # Tags that were fetched since the lock must not change the version.
            **({"SETUPTOOLS_SCM_PRETEND_VERSION": version} if version else {}),
            **dict(recipe.env),
        }
        yield replace(build, project=projects[name], placeholders=placeholders, variables=variables)


def build_wheel(
    context: Context, request: BuildRequest, bubblewrap: Bubblewrap | None = None
) -> None:
    package, recipe = request.package, request.recipe
    if package.filename:
        context.package(package)
    with build_directory(context, recipe, package.version, bubblewrap) as build:
        context.progress.say(f"Building {package}; its log is {build.log}")
        if recipe.command:
            build.run([build.expand(word) for word in recipe.command])
        else:
            settings = build.expand_values(recipe.config_settings)
            build.hooks().build_wheel(build.inside(build.output), settings)
        made = sorted(build.output.rglob("*.whl"))
        ours = [path for path in made if canonical_name(path.name.split("-")[0]) == package.name]
        if len(ours) != 1:
            names = ", ".join(path.name for path in made) or "none"
            raise build.failure(
                f"it must leave one wheel of {package.name} in {{output}}, and left {names}"
            )
        os.makedirs(OUTPUT, exist_ok=True)
        shutil.move(ours[0], OUTPUT)
