"""Running uv to resolve requirements."""

import re
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from uv import find_uv_bin

from gusset import urls
from gusset.errors import GussetError
from gusset.files import write_atomically
from gusset.model.platforms import MACOS, OLDEST_MACOS, Platform
from gusset.model.stacks.pins import (
    FOR_TESTS,
    REQUIRED,
    Interpreter,
    Package,
    canonical_name,
    filename_in,
    name_of,
    url_of,
)
from gusset.model.stacks.slices import Slicer
from gusset.model.stacks.stack import GitSource, Stack
from gusset.stacks.client_caches import refuse_full_disk
from gusset.stacks.reading.projects import is_a_file
from gusset.stacks.reading.requirement_files import applies, marker_environment
from gusset.stacks.reading.toml_files import to_toml
from gusset.stacks.resolving.index_failures import raise_if_named_index_failed
from gusset.stacks.resolving.indexes import Indexes
from gusset.stacks.resolving.project_copies import Copy
from gusset.stacks.resolving.uv_output import (
    Entry,
    TakenFromGit,
    UvError,
    causes,
    git_source,
    local_path,
    parse_entries,
)
from gusset.stacks.resolving.wheel_choice import best_wheel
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

    def solve(self, given: ResolverInput) -> dict[str, Package]:
        """Resolve versions and their graph. The pins have no files until `with_files` adds them."""
        copy = self.copies[self.platform] if given.with_projects else None
        stubs = {meta.name: _stub_wheel(self.scratch, meta) for meta in given.sources.values()}
        supplied = {*given.excludes, *given.unused, *stubs}
        indexes = {**(self.locked_indexes if copy else {}), **dict(self.stack.package_indexes)}
        indexes = {name: index for name, index in indexes.items() if name not in supplied}
        kept = self._kept_sources(given, copy, indexes, stubs)
        found = self.stack.followed.git_sources if self.stack.followed else ()
        declared = stubs.keys() - {source.name for source, _ in found}
        files = {
            "requirements": [*given.requirements, *(copy.shipped[0] if copy else ())],
            "test-runner": [
                *given.for_tests,
                *(copy.for_tests[0] if copy and given.with_test_groups else ()),
            ],
            "sources": [f"{name} @ {stubs[name].as_uri()}" for name in declared],
            "constraints": given.constraints,
            "overrides": [*given.overrides, *(line for line, _ in kept.values())],
            "excludes": given.excludes,
            "pins.txt": [f"{name}=={version}" for name, version in given.preferred.items()],
        }
        arguments = ["{}/requirements", "{}/test-runner", "{}/sources", "--no-strip-extras"]
        arguments += [f"--{name}={{}}/{name}" for name in ("constraints", "overrides", "excludes")]
        arguments += [f"--upgrade-package={name}" for name in given.upgrade]
        if copy:
            arguments += [*copy.shipped[1], *(copy.for_tests[1] if given.with_test_groups else ())]
        ask = partial(self._compile, given, files, indexes)
        entries = parse_entries(ask("pins.txt", ["--emit-index-annotation", *arguments]))
        entries = [each for each in entries if not (copy and self._is_a_project(each, copy))]

        # Only pylock.toml has the version of an archive, and the ref that was asked of git.
        direct = [e for e in entries if e.url and not filename_in(e.url).endswith(".whl")]
        details = _by_name(ask("pylock.toml", arguments)) if direct and copy else {}
        if in_git := [entry for entry in direct if "vcs" in details.get(entry.name, ())]:
            raise TakenFromGit((_from_git(e, details[e.name]["vcs"]), e.extras) for e in in_git)
        names, projects = [e.name for e in entries], copy.names.values() if copy else ()
        pins = {}
        for entry in entries:
            pin = Package(entry.name, entry.version, "", "", causes(entry, names, projects))
            if entry.url:
                release = details.get(entry.name, {})
                version = release.get("version") or parse_wheel_filename(self._filename(entry))[1]
                pin = replace(pin, version=str(version))
            if source := given.source_packages.get(entry.name):
                pin = replace(pin, source=source, version=given.sources[source].version)
            elif entry.name in kept and kept[entry.name][1]:
                pin = replace(pin, index=kept[entry.name][1])
            elif entry.url:
                pin = replace(pin, url=self._address(entry, copy))
            else:
                pin = replace(
                    pin, index=indexes.get(pin.name) or self.indexes.label_of(entry.index)
                )
            pins[pin.name] = pin
        reached = Slicer(pins.values()).of([REQUIRED, FOR_TESTS], with_companions=False)
        needed = {pin.name: pin for pin in reached}
        unused = frozenset(indexes.keys() & pins.keys() - needed.keys())
        if given.unused or not unused:
            return needed
        # The unused packages' requirements have affected the versions, so solve without them.
        without = self.solve(replace(given, unused=unused))
        return without if unused.isdisjoint(without) else needed

    def _kept_sources(
        self,
        given: ResolverInput,
        copy: Copy | None,
        indexes: Mapping[str, str],
        stubs: Mapping[str, Path],
    ) -> dict[str, tuple[str, str]]:
        """Write more overrides, each with the index of its wheel, if that is where it is from.

        uv takes an overridden package from the main index, unless the override has an address.
        """
        overrides = [
            text
            for text in (*given.overrides, *(copy.overrides if copy else ()))
            if not url_of(text)
        ]
        environment = marker_environment(self.interpreter.version, self.platform)
        overrides = [text for text in overrides if applies(Requirement(text).marker, environment)]
        indexes = {**(copy.package_indexes if copy else {}), **indexes}
        found = {}
        for name in set(map(name_of, overrides)) - {*given.excludes, *stubs}:
            if index := indexes.get(name):
                files = {
                    "one": [text for text in overrides if name_of(text) == name],
                    "constraints": given.constraints,
                }
                if name in given.preferred and name not in given.upgrade:
                    files["pins.txt"] = [f"{name}=={given.preferred[name]}"]
                ask = partial(self._compile, ResolverInput(()), indexes={name: index})
                flags = ("{}/one", "--constraints={}/constraints", "--no-deps")
                (entry,) = parse_entries(ask(files, output="pins.txt", flags=flags))
                exact = {"one": [f"{name}==={entry.version}"]}
                release = _by_name(ask(exact, output="pylock.toml", flags=("{}/one", "--no-deps")))[
                    name
                ]
                file = self._best_file(
                    Package(name, entry.version, "", ""), release, from_sdist=False
                )
                found[name] = f"{name} @ {file.get('url') or file['path']}", index
            elif copy and name in copy.urls:
                found[name] = f"{name} @ {copy.urls[name]}", ""
        if copy and self.stack.followed:  # A project may name another source than the stack's.
            extras = {source.name: own for source, own in self.stack.followed.git_sources}
            for name, stub in stubs.items():
                asked = (Requirement(text) for text in self.stack.all_requirements)
                own = {
                    *extras.get(name, ()),
                    *(e for r in asked if r.name == name for e in r.extras),
                }
                found[name] = f"{name}[{','.join(sorted(own))}] @ {stub.as_uri()}", ""
        return found

    def _is_a_project(self, entry: Entry, copy: Copy) -> bool:
        path = local_path(entry.url, copy.top) if entry.url else None
        if path is None or is_a_file(path):
            return False
        if path not in copy.names:
            raise GussetError(
                f"{self.stack.address} needs the project in {path or 'the top directory'}, which "
                "is none of its `projects`. Give that a python_project, and add it there."
            )
        return True

    def _filename(self, entry: Entry) -> str:
        if not (name := filename_in(entry.url)).endswith(".whl"):
            self._address(entry, None)
        return name

    def _address(self, entry: Entry, copy: Copy | None) -> str:
        if declared := self.stack.wheel_urls.get(filename_in(entry.url)):
            return declared
        if copy and not urls.has_credentials(entry.url):
            return local_path(entry.url, copy.top) or unquote(entry.url.partition("#")[0])
        if copy:
            raise GussetError(
                f"{self.stack.address}: the address of {entry.name} holds a credential, which "
                "would reach cache keys. Remove it, and put the login in ~/.netrc."
            )
        raise GussetError(
            f"{self.stack.address}: a package requires {entry.name} by URL, and a lock holds no "
            f'URLs. Add "{entry.name} @ ADDRESS_OF_ITS_WHEEL" to the stack\'s `overrides`, or the '
            "name alone to take it from the index."
        )

    def newest(self, names: Iterable[str]) -> dict[str, str]:
        """Find each package's latest version for this platform, ignoring what it requires."""
        given, indexes = ResolverInput((), wheels_only=True), dict(self.stack.package_indexes)
        output = self._compile(
            given, {"names": names}, indexes, "pins.txt", ("{}/names", "--no-deps")
        )
        return {entry.name: entry.version for entry in parse_entries(output)}

    def with_files(self, given: ResolverInput, pins: Mapping[str, Package]) -> dict[str, Package]:
        """Add each pin's file and hash. uv gives them in another format than the graph."""
        indexed = [pin for pin in pins.values() if not (pin.source or pin.url)]
        files = {"exact": [f"{pin.name}==={pin.version}" for pin in indexed]}
        indexes = {pin.name: pin.index for pin in indexed if pin.index}
        alone = replace(given, with_projects=False)
        ask = partial(self._compile, alone, files, indexes, "pylock.toml")
        try:  # Offline, uv does not check again each page that it has just read.
            releases = _by_name(ask(("{}/exact", "--no-deps", "--offline")))
        except UvError:
            releases = _by_name(ask(("{}/exact", "--no-deps")))
        done = [
            *(self._with_file(p, releases[p.name], p.name in given.from_sdist) for p in indexed),
            *(self._with_file_at_url(pin) for pin in pins.values() if pin.url),
        ]
        return dict(pins) | {pin.name: pin for pin in done}

    def _with_file_at_url(self, pin: Package) -> Package:
        pin = replace(pin, filename=filename_in(pin.url))
        stated = re.search(r"[#&]sha256=([0-9a-f]{64})\b", pin.url)
        return replace(pin, sha256=stated[1] if stated else self.context.hash_of(pin))

    def _best_file(self, pin: Package, release: Mapping[str, Any], from_sdist: bool) -> Any:
        wheels = {} if from_sdist else {_filename(file): file for file in release.get("wheels", ())}
        best = best_wheel(wheels, self.interpreter.minor_version, self.platform, self.stack.glibc)
        if not (file := wheels[best] if best else release.get("sdist")):
            raise UvError(f"No solution found: {pin} has no sdist and no wheel for this platform.")
        return file

    def _with_file(self, pin: Package, release: Mapping[str, Any], from_sdist: bool) -> Package:
        file = self._best_file(pin, release, from_sdist)
        pin = replace(pin, filename=_filename(file))
        sha256 = file.get("hashes", {}).get("sha256")
        return replace(pin, sha256=sha256 or self.context.hash_of(pin))

    def _compile(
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


def _by_name(pylock: str) -> dict[str, Any]:
    return {table["name"]: table for table in tomllib.loads(pylock).get("packages", ())}


def _from_git(entry: Entry, vcs: Mapping[str, str]) -> GitSource:
    source = git_source(entry.name, entry.url)
    assert source
    return replace(source, ref=vcs.get("requested-revision", "HEAD"))


def _filename(file: Mapping[str, Any]) -> str:
    name = filename_in(file["url"]) if "url" in file else file["path"].rpartition("/")[2]
    return str(file.get("name") or name)


def _metadata_table(metadata: Metadata) -> dict[str, Any]:
    fields = {
        "name": metadata.name,
        "version": metadata.version,
        "requires-dist": metadata.requires,
        "provides-extra": metadata.extras,
    }
    return {key: value for key, value in fields.items() if value}


def _stub_wheel(scratch: Path, metadata: Metadata) -> Path:
    """Write a wheel with only metadata, to stand for a source that has not been built."""
    stem = f"{metadata.name.replace('-', '_')}-{metadata.version}"
    lines = [
        *("Metadata-Version: 2.1", f"Name: {metadata.name}", f"Version: {metadata.version}"),
        *(f"Provides-Extra: {extra}" for extra in metadata.extras),
        *(f"Requires-Dist: {requirement}" for requirement in metadata.requires),
    ]
    path = Path(tempfile.mkdtemp(dir=scratch), f"{stem}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines) + "\n")
    return path
