"""Building a project for what an editable install has: metadata, scripts and generated files."""

import os
import posixpath
import re
import zipfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pyproject_hooks

from gusset.errors import GussetError
from gusset.files import contained, write_atomically
from gusset.model.projects import (
    FILES,
    GENERATED,
    WHEEL,
    MetadataRequest,
    ProjectMetadata,
)
from gusset.sandboxes.bubblewrap import Bubblewrap
from gusset.stacks.builds.wheel import BuildDirectory, BuildError
from gusset.stacks.projects.checkouts import PLACEHOLDER, skeleton
from gusset.stacks.projects.distributions import check_lock
from gusset.stacks.small_wheels import write_wheel
from gusset.store.context import Context

# A .pth file that notes each file that Python opens, while the variable names a log.
_NOTE_OPENED_FILES = (
    "import os, sys; log = os.environ.get('GUSSET_OPENED'); "
    "log and sys.addaudithook(lambda event, args, os=os, fd=os.open(log, os.O_WRONLY|os.O_APPEND): "
    "event == 'open' and not isinstance(args[0], int) "
    "and os.write(fd, os.fsencode(os.path.realpath(args[0])) + b'\\0'))\n"
)
# A build makes these from the project's metadata alone.
_FROM_METADATA = re.compile(r"[^/]+\.(dist-info|data)/.*|.*(version|about)[^/]*(?<!\.so)|.*\.pth")
_LIBRARY = re.compile(r"(.*?)(\.[\w-]+)?\.so(\.[\d.]+)?")


def build_metadata(
    context: Context, request: MetadataRequest, bubblewrap: Bubblewrap | None = None
) -> ProjectMetadata:
    tree, environment = request.tree, request.environment
    placeholders = {path for path in tree.paths if not Path(FILES, path).exists()}
    with skeleton(context, tree, environment, request.tags, bubblewrap) as (build, root):
        check_lock(build, tree.project, environment)
        opened: set[str] = set()
        try:
            if placeholders:
                _prepare_metadata(build, root, opened)
            if needs := tuple(sorted(opened & placeholders)):
                return ProjectMetadata(needs=needs)
            filename = build.hooks().build_wheel(build.inside(build.output))
        except (BuildError, pyproject_hooks.BackendUnavailable):
            if not placeholders:
                raise
            return ProjectMetadata(needs=tuple(sorted(opened & placeholders)))
        with zipfile.ZipFile(build.output / filename) as wheel:
            names = (each.filename for each in wheel.infolist() if not each.is_dir())
            members = {contained(name, filename): wheel.read(name) for name in names}
        copied = {(root / path).read_bytes() for path in set(tree.paths) - placeholders}

    roots = _source_roots(request, members)
    made = {name: content for name, content in members.items() if name not in roots}
    needs = tuple(filter(None, map(_stood_for, made.values())))
    unexplained = (n for n in made if not (made[n] in copied or _is_explained(n, request)))
    if needs or (placeholders and any(unexplained)):
        return ProjectMetadata(needs=needs)

    source_root = next((each for each, _ in Counter(roots.values()).most_common(1)), "")
    packages = {name.partition("/")[0] for name in roots if roots[name] == source_root}
    beside_code = {name for name in made if name.partition("/")[0] in packages}
    installed = {n: _without_description(n, made[n]) for n in sorted(made.keys() - beside_code)}
    files = {Path(GENERATED, name): made[name] for name in beside_code}
    write_atomically({Path(WHEEL, filename): write_wheel(installed), **files})
    modules = sorted(posixpath.join(roots[name], name) for name in roots if name.endswith(".py"))
    return ProjectMetadata(filename, source_root, tuple(modules))


def _prepare_metadata(build: BuildDirectory, root: Path, opened: set[str]) -> None:
    """Have the backend write the metadata alone, and add the files that it opens to `opened`."""
    (build.placeholders["site_packages"] / "gusset-opened.pth").write_text(_NOTE_OPENED_FILES)
    log, output = build.output / "opened", build.output / "metadata"
    log.touch()
    output.mkdir()
    noting = replace(build, variables={**build.variables, "GUSSET_OPENED": str(log)})
    try:
        noting.hooks().prepare_metadata_for_build_wheel(build.inside(output))
    finally:
        paths = os.fsdecode(log.read_bytes()).split("\0")
        top = build.inside(root) if build.sandbox else root.resolve()
        opened.update(path.removeprefix(f"{top}/") for path in paths)


def _is_explained(name: str, request: MetadataRequest) -> bool:
    """Say whether a build can have made a file without reading a placeholder.

    mypyc and Cython can compile a module that is plain Python.
    """
    if library := _LIBRARY.fullmatch(name):
        compiles = bool(request.toolchain or request.sandbox)
        stem = posixpath.basename(library[1])
        is_python = any(posixpath.basename(path) == f"{stem}.py" for path in request.tree.paths)
        return compiles and not (is_python or stem.endswith("__mypyc"))
    return bool(_FROM_METADATA.fullmatch(name))


def _stood_for(content: bytes) -> str:
    """Return the path whose placeholder this is, or ""."""
    if not content.startswith(PLACEHOLDER):
        return ""
    return os.fsdecode(content.removeprefix(PLACEHOLDER)).strip()


def _source_roots(request: MetadataRequest, members: Mapping[str, bytes]) -> dict[str, str]:
    """Find the source root of each member that is a file of the repository, where Python looks."""
    paths, project = set(request.tree.paths), request.tree.project
    found = {
        name: root
        for name in members
        for root in request.source_roots
        if posixpath.join(root, name) in paths
    }
    modules = [name for name in members if name.endswith(".py") and ".data/" not in name]
    for name in modules if found.keys().isdisjoint(modules) else ():
        for path in sorted((path for path in paths if path.endswith(f"/{name}")), key=len):
            root = path.removesuffix(f"/{name}")
            raise GussetError(
                f"{project.address} installs {path} as {name}, but {root} is no source root, so "
                "its modules have other names here.\nAdd this to pants.toml:\n"
                f'  [source]\n  root_patterns.add = ["/{root}"]'
            )
    return found


def _without_description(name: str, content: bytes) -> bytes:
    """Cut the README out of METADATA, so that editing it changes no test's key."""
    if not re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
        return content
    headers = re.split(rb"\r?\n\r?\n", content)[0].rstrip(b"\r\n") + b"\n"
    return re.sub(rb"(?m)^Description:.*\n([ \t].*\n)*", b"", headers)
