"""Asking uv for the versions of a stack's packages, and for what requires each."""

import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from gusset import urls
from gusset.errors import GussetError
from gusset.model.stacks.pins import (
    FOR_TESTS,
    REQUIRED,
    Package,
    filename_in,
    name_of,
    url_of,
)
from gusset.model.stacks.slices import Slicer
from gusset.model.stacks.stack import GitSource
from gusset.stacks.reading.projects import is_a_file
from gusset.stacks.reading.requirement_files import applies, marker_environment
from gusset.stacks.resolving.pin_files import best_file
from gusset.stacks.resolving.project_copies import Copy
from gusset.stacks.resolving.uv import Metadata, ResolverInput, Uv
from gusset.stacks.resolving.uv_output import (
    Entry,
    TakenFromGit,
    causes,
    git_source,
    local_path,
    parse_entries,
    releases_by_name,
)


def solve(uv: Uv, given: ResolverInput) -> dict[str, Package]:
    """Resolve versions and their graph. The pins have no files until `with_files` adds them."""
    copy = uv.copies[uv.platform] if given.with_projects else None
    stubs = {meta.name: _stub_wheel(uv.scratch, meta) for meta in given.sources.values()}
    supplied = {*given.excludes, *given.unused, *stubs}
    indexes = {**(uv.locked_indexes if copy else {}), **dict(uv.stack.package_indexes)}
    indexes = {name: index for name, index in indexes.items() if name not in supplied}
    kept = _kept_sources(uv, given, copy, indexes, stubs)
    found = uv.stack.followed.git_sources if uv.stack.followed else ()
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
    ask = partial(uv.compile, given, files, indexes)
    entries = parse_entries(ask("pins.txt", ["--emit-index-annotation", *arguments]))
    entries = [each for each in entries if not (copy and _is_a_project(uv, each, copy))]

    # Only pylock.toml has the version of an archive, and the ref that was asked of git.
    direct = [e for e in entries if e.url and not filename_in(e.url).endswith(".whl")]
    details = releases_by_name(ask("pylock.toml", arguments)) if direct and copy else {}
    if in_git := [entry for entry in direct if "vcs" in details.get(entry.name, ())]:
        raise TakenFromGit((_from_git(e, details[e.name]["vcs"]), e.extras) for e in in_git)
    names, projects = [e.name for e in entries], copy.names.values() if copy else ()
    pins = {}
    for entry in entries:
        pin = Package(entry.name, entry.version, "", "", causes(entry, names, projects))
        if entry.url:
            release = details.get(entry.name, {})
            version = release.get("version") or parse_wheel_filename(_wheel_name(uv, entry))[1]
            pin = replace(pin, version=str(version))
        if source := given.source_packages.get(entry.name):
            pin = replace(pin, source=source, version=given.sources[source].version)
        elif entry.name in kept and kept[entry.name][1]:
            pin = replace(pin, index=kept[entry.name][1])
        elif entry.url:
            pin = replace(pin, url=_address(uv, entry, copy))
        else:
            pin = replace(pin, index=indexes.get(pin.name) or uv.indexes.label_of(entry.index))
        pins[pin.name] = pin
    reached = Slicer(pins.values()).of([REQUIRED, FOR_TESTS], with_companions=False)
    needed = {pin.name: pin for pin in reached}
    unused = frozenset(indexes.keys() & pins.keys() - needed.keys())
    if given.unused or not unused:
        return needed
    # The unused packages' requirements have affected the versions, so solve without them.
    without = solve(uv, replace(given, unused=unused))
    return without if unused.isdisjoint(without) else needed


def _kept_sources(
    uv: Uv,
    given: ResolverInput,
    copy: Copy | None,
    indexes: Mapping[str, str],
    stubs: Mapping[str, Path],
) -> dict[str, tuple[str, str]]:
    """Write more overrides, each with the index of its wheel, if that is where it is from.

    uv takes an overridden package from the main index, unless the override has an address.
    """
    overrides = [
        text for text in (*given.overrides, *(copy.overrides if copy else ())) if not url_of(text)
    ]
    environment = marker_environment(uv.interpreter.version, uv.platform)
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
            ask = partial(uv.compile, ResolverInput(()), indexes={name: index})
            flags = ("{}/one", "--constraints={}/constraints", "--no-deps")
            (entry,) = parse_entries(ask(files, output="pins.txt", flags=flags))
            exact = {"one": [f"{name}==={entry.version}"]}
            release = releases_by_name(
                ask(exact, output="pylock.toml", flags=("{}/one", "--no-deps"))
            )[name]
            file = best_file(uv, Package(name, entry.version, "", ""), release, from_sdist=False)
            found[name] = f"{name} @ {file.get('url') or file['path']}", index
        elif copy and name in copy.urls:
            found[name] = f"{name} @ {copy.urls[name]}", ""
    if copy and uv.stack.followed:  # A project may name another source than the stack's.
        extras = {source.name: own for source, own in uv.stack.followed.git_sources}
        for name, stub in stubs.items():
            asked = (Requirement(text) for text in uv.stack.all_requirements)
            own = {
                *extras.get(name, ()),
                *(e for r in asked if r.name == name for e in r.extras),
            }
            found[name] = f"{name}[{','.join(sorted(own))}] @ {stub.as_uri()}", ""
    return found


def _is_a_project(uv: Uv, entry: Entry, copy: Copy) -> bool:
    path = local_path(entry.url, copy.top) if entry.url else None
    if path is None or is_a_file(path):
        return False
    if path not in copy.names:
        raise GussetError(
            f"{uv.stack.address} needs the project in {path or 'the top directory'}, which "
            "is none of its `projects`. Give that a python_project, and add it there."
        )
    return True


def _wheel_name(uv: Uv, entry: Entry) -> str:
    if not (name := filename_in(entry.url)).endswith(".whl"):
        _address(uv, entry, None)
    return name


def _address(uv: Uv, entry: Entry, copy: Copy | None) -> str:
    if declared := uv.stack.wheel_urls.get(filename_in(entry.url)):
        return declared
    if copy and not urls.has_credentials(entry.url):
        return local_path(entry.url, copy.top) or unquote(entry.url.partition("#")[0])
    if copy:
        raise GussetError(
            f"{uv.stack.address}: the address of {entry.name} holds a credential, which "
            "would reach cache keys. Remove it, and put the login in ~/.netrc."
        )
    raise GussetError(
        f"{uv.stack.address}: a package requires {entry.name} by URL, and a lock holds no "
        f'URLs. Add "{entry.name} @ ADDRESS_OF_ITS_WHEEL" to the stack\'s `overrides`, or the '
        "name alone to take it from the index."
    )


def newest(uv: Uv, names: Iterable[str]) -> dict[str, str]:
    """Find each package's latest version for this platform, ignoring what it requires."""
    given, indexes = ResolverInput((), wheels_only=True), dict(uv.stack.package_indexes)
    output = uv.compile(given, {"names": names}, indexes, "pins.txt", ("{}/names", "--no-deps"))
    return {entry.name: entry.version for entry in parse_entries(output)}


def _from_git(entry: Entry, vcs: Mapping[str, str]) -> GitSource:
    source = git_source(entry.name, entry.url)
    assert source
    return replace(source, ref=vcs.get("requested-revision", "HEAD"))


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
