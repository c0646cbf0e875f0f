"""Running `uv pip compile` for a stack and a platform."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from uv import find_uv_bin

from gusset import urls
from gusset.files import write_atomically
from gusset.model.platforms import MACOS, OLDEST_MACOS, Platform
from gusset.model.stacks.pins import (
    Interpreter,
    canonical_name,
)
from gusset.model.stacks.stack import Stack
from gusset.stacks.client_caches import refuse_full_disk
from gusset.stacks.reading.toml_files import to_toml
from gusset.stacks.resolving.index_failures import raise_if_named_index_failed
from gusset.stacks.resolving.indexes import Indexes
from gusset.stacks.resolving.project_copies import Copy
from gusset.stacks.resolving.uv_output import (
    TakenFromGit,
    UvError,
    git_source,
)
from gusset.store.context import Context
from gusset.store.install.interpreters import ensure_interpreter

# A project's [tool.uv.pip] may ask for another form of output.
_PLAIN_OUTPUT = (
    *("--no-header", "--annotate", "--annotation-style=split", "--strip-markers", "--no-universal"),
    *("--no-generate-hashes", "--no-emit-index-url", "--no-emit-find-links"),
    *("--no-emit-build-options", "--no-all-extras"),
)
_passed_on: set[str] = set()


@dataclass(frozen=True)
class Metadata:
    """A package's requirements, which replace the index's. With no version they apply to all."""

    name: str
    version: str = ""
    requires: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()


@dataclass(frozen=True)
class ResolverInput:
    requirements: tuple[str, ...]
    for_tests: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    excludes: tuple[str, ...] = ()
    preferred: Mapping[str, str] = field(default_factory=dict)
    upgrade: tuple[str, ...] = ()
    metadata: tuple[Metadata, ...] = ()
    # Packages that are on no index, by the name of the target that supplies each.
    sources: Mapping[str, Metadata] = field(default_factory=dict)
    from_sdist: tuple[str, ...] = ()
    wheels_only: bool = False
    unused: frozenset[str] = frozenset()  # Entries of `package_indexes` that nothing requires.
    # Whether the stack's projects are to be resolved too, and with their test groups.
    with_projects: bool = False
    with_test_groups: bool = False

    @property
    def source_packages(self) -> dict[str, str]:
        """The target that supplies each package that is on no index."""
        return {metadata.name: target for target, metadata in self.sources.items()}


@dataclass(frozen=True)
class Uv:
    context: Context
    stack: Stack
    platform: Platform
    interpreter: Interpreter
    host_interpreter: Interpreter
    scratch: Path
    flat_indexes: frozenset[str] = frozenset()  # The named ones that are one page of links.
    indexes: Indexes = field(default_factory=Indexes)  # The projects' own.
    copies: Mapping[Platform, Copy] = field(default_factory=dict)  # Of the stack's projects.
    # The labels of the indexes from which uv.lock takes packages.
    locked_indexes: Mapping[str, str] = field(default_factory=dict)

    def compile(
        self,
        given: ResolverInput,
        files: Mapping[str, Iterable[str]],
        indexes: Mapping[str, str],
        output: str,
        flags: Sequence[str],
    ) -> str:
        """Run `uv pip compile` with some files in a new directory, `{}` in `flags`."""
        machine, stack = self.context.machine, self.stack
        copy = self.copies[self.platform] if given.with_projects else None
        directory = Path(tempfile.mkdtemp(dir=copy.top if copy else self.scratch))
        for name, lines in files.items():
            (directory / name).write_text("".join(f"{line}\n" for line in lines))
        (directory / "pyproject.toml").write_text(to_toml(self._indexes_project(indexes)))
        settings = {"dependency-metadata": list(map(_metadata_table, given.metadata))}
        environ = machine.client_environ() | logins(self.context)
        is_poetrys = copy and any(index.is_poetrys for index in self.indexes.all)
        if not (self.indexes.has_a_default or is_poetrys):
            environ["UV_DEFAULT_INDEX"] = machine.index_url
        if copy:  # uv finds the projects' settings itself, and takes Gusset's for a person's.
            where = f"--project={copy.root}"
            environ |= {"XDG_CONFIG_HOME": str(directory), "UV_NO_SYSTEM_CONFIG": "1"}
            own = Path(machine.environ.get("XDG_CONFIG_HOME") or machine.home / ".config")
            (directory / "git").symlink_to(own / "git")
        else:
            where = f"--config-file={directory}/uv/uv.toml"
            settings["index"] = self.indexes.tables()
        write_atomically({directory / "uv/uv.toml": to_toml(settings).encode()})
        target = f"{self.platform.machine}-manylinux_{stack.glibc.replace('.', '_')}"
        if self.platform == MACOS:
            target, environ["MACOSX_DEPLOYMENT_TARGET"] = "aarch64-apple-darwin", OLDEST_MACOS
        result = subprocess.run(
            [
                *(find_uv_bin(), "pip", "compile", "--no-progress", *_PLAIN_OUTPUT, where),
                f"--cache-dir={self.scratch / 'cache'}",
                f"--python={self._python()}",
                f"--python-version={self.interpreter.version}",
                f"--python-platform={target}",
                *([f"--exclude-newer={stack.exclude_newer}"] if stack.exclude_newer else ()),
                *(["--only-binary=:all:"] if given.wheels_only else ()),
                *(f"--no-binary={name}" for name in given.from_sdist),
                *([f"{directory.name}/pyproject.toml"] if indexes else ()),
                f"--output-file={directory.name}/{output}",
                *(flag.replace("{}/", f"{directory.name}/") for flag in flags),
            ],
            env=environ,
            cwd=directory.parent,
            capture_output=True,
            text=True,
        )
        said = result.stderr.replace(f"{directory.name}/", "").replace(f"{directory.parent}/", "")
        if copy:
            pass_warnings_on(self.context, said)
        if not result.returncode:
            return (directory / output).read_text().replace(f"{directory.name}/", "")
        refuse_full_disk(stack, said)
        unbuilt = re.search(
            r"Failed to (?:download and )?build `([\w.-]+) @ (git\+\S+?)`", result.stderr
        )
        source = unbuilt and git_source(canonical_name(unbuilt[1]), unbuilt[2])
        if copy and source and "Git operation failed" not in said:
            raise TakenFromGit([(source, ())])
        if "--offline" not in flags:
            raise_if_named_index_failed(self.context, stack, said)
        said = said[max(said.find("error:"), 0) :].replace("gusset-indexes", "`package_indexes`")
        raise UvError(urls.redact(said.strip()))

    def _python(self) -> str | Path:
        """Choose the Python on which uv reads old sdists. Only its minor version matters."""
        if self.interpreter.minor_version == "{}.{}".format(*sys.version_info):
            return sys.executable
        return ensure_interpreter(self.context, self.host_interpreter)

    def _indexes_project(self, chosen: Mapping[str, str]) -> dict[str, Any]:
        """Write a project, which is uv's only way to use an index for one package and no other.

        The package becomes a direct requirement. `solve` drops it again if nothing else needs it.
        """
        names = {index: f"gusset-{n}" for n, index in enumerate(sorted(set(chosen.values())))}
        flat = {*self.flat_indexes, *(index.label for index in self.indexes.all if index.is_flat)}
        tables = [
            {
                "name": name,
                "url": self.context.machine.named_index_url(index, self.stack.address),
                "explicit": True,
                "format": "flat" if index in flat else "simple",
            }
            for index, name in names.items()
        ]
        sources = {package: {"index": names[index]} for package, index in chosen.items()}
        return {
            "project": {"name": "gusset-indexes", "version": "0", "dependencies": list(chosen)},
            # A workspace of its own, or it might be taken for a member of the projects'.
            "tool": {"uv": {"sources": sources, "index": tables, "workspace": {"members": []}}},
        }


def logins(context: Context) -> dict[str, str]:
    """Pick uv's variables for the logins of indexes that have names."""
    variables = context.machine.variables
    return {n: v for n, v in variables if re.fullmatch(r"UV_INDEX_\w+_(USERNAME|PASSWORD)", n)}


def pass_warnings_on(context: Context, said: str) -> None:
    for warning in re.findall(r"(?m)^warning: (.*(?:\n[ \t].*)*)", said):
        if warning not in _passed_on and "does not contain any dependencies" not in warning:
            _passed_on.add(warning)
            context.progress.warn(f"uv: {' '.join(urls.redact(warning).split())}")


def _metadata_table(metadata: Metadata) -> dict[str, Any]:
    fields = {
        "name": metadata.name,
        "version": metadata.version,
        "requires-dist": metadata.requires,
        "provides-extra": metadata.extras,
    }
    return {key: value for key, value in fields.items() if value}
