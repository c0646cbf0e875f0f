"""Building a project's wheel, and telling what the build made from what it merely copied."""

import os
import posixpath
import re
import shlex
import shutil
import zipfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from importlib import metadata
from pathlib import Path

from gusset.errors import GussetError
from gusset.files import contained, write_atomically
from gusset.model import codec
from gusset.model.projects import (
    GENERATED,
    HISTORY,
    TAGS,
    WHEEL,
    ProjectWheel,
    ProjectWheelRequest,
    fingerprint,
)
from gusset.sandboxes.bubblewrap import Bubblewrap
from gusset.stacks.projects import tracing
from gusset.stacks.projects.checkouts import Checkout, working_copy
from gusset.stacks.projects.distributions import check_lock
from gusset.stacks.small_wheels import write_wheel
from gusset.store.context import Context
from gusset.store.wheels import SCRIPT_GROUPS, directories_of

_RESULT = "result.json"


def build_wheel(
    context: Context, request: ProjectWheelRequest, bubblewrap: Bubblewrap | None = None
) -> ProjectWheel:
    inputs = {path: each for path, each in request.inputs if path != HISTORY and path[-1] != "/"}

    def kept_for(files: Mapping[str, str]) -> Path:
        key = codec.digest(replace(request, inputs=()), files)
        return Path(context.machine.handoff, "projects", key)

    if (kept := kept_for(inputs)).exists():
        shutil.copytree(kept, ".", dirs_exist_ok=True)
        shutil.rmtree(kept)
        return codec.loads(ProjectWheel, Path(_RESULT).read_bytes())

    root, tree, environment = Path(context.machine.build_root), request.tree, request.environment
    with working_copy(context, root, tree, environment, bubblewrap, at_nearest_tag=True) as copy:
        check_lock(copy.build, tree.project, environment)
        files = (path for path in copy.paths if not (copy.root / path).is_symlink())
        given = {path: fingerprint(copy.root / path) for path in files}
        if changed := [path for path in inputs if given.get(path, inputs[path]) != inputs[path]]:
            raise GussetError(f"{changed[0]} changed while Gusset was reading it. Try again.")
        result = _build(copy, request, given)

    # The next request will name all that this build read, and need not build again.
    if not dict(request.inputs).keys() >= set(result.read):
        kept = kept_for(inputs | {path: given[path] for path in result.read if path in given})
        for directory in filter(os.path.exists, (WHEEL, GENERATED)):
            shutil.copytree(directory, kept / directory, dirs_exist_ok=True)
        (kept / _RESULT).write_text(codec.dumps(result))
    return result


def _build(copy: Checkout, request: ProjectWheelRequest, given: Mapping[str, str]) -> ProjectWheel:
    directories = ["", *sorted(directories_of(copy.paths))]
    filename, opened, reread = _traced_build(copy, directories)
    with zipfile.ZipFile(copy.build.output / filename) as wheel:
        members = {contained(i.filename, filename): i for i in wheel.infolist() if not i.is_dir()}

        def source_of(name: str) -> tuple[str, str] | None:
            """Find the file of which a member is a copy: where Python looks, and behind links."""
            for path in (posixpath.join(root, name) for root in request.source_roots):
                real = os.path.relpath(os.path.realpath(copy.root / path), copy.root.resolve())
                is_used = real in given and (opened.counts[real] or not opened.is_complete)
                if is_used and given[real].startswith(
                    sha256(wheel.read(members[name])).hexdigest()
                ):
                    return path, real
            return None

        sources = {name: source for name in members if (source := source_of(name))}
        made = {name: wheel.read(members[name]) for name in sorted(members.keys() - sources.keys())}
        (info,) = {name.partition("/")[0] for name in made if name.endswith(".dist-info/WHEEL")}
        distribution = metadata.PathDistribution(zipfile.Path(wheel, f"{info}/"))
        requires, entry_points = distribution.requires or (), distribution.entry_points

    copies = {name: path for name, (path, _) in sources.items()}
    _check_source_roots(request, copies, made)
    generated = _places(copies, made)
    installed = {n: _without_description(n, made[n]) for n in made if n not in generated}
    files = {Path(GENERATED, path): made[name] for name, path in generated.items()}
    write_atomically({Path(WHEEL, filename): write_wheel(installed), **files})
    for name in (name for name in generated if members[name].external_attr >> 16 & 0o100):
        Path(GENERATED, generated[name]).chmod(0o755)

    # A backend opens a file once to copy it, and then each copy once. Any more is to read it.
    copied = {
        real
        for name, (_, real) in sources.items()
        if opened.counts[real] == 1 and name not in reread
    }
    read = {path for path in given if opened.counts[path] or not opened.is_complete}
    read -= copied if opened.is_complete else set()
    # The key has the names of the project's own files already.
    listed = {path for path in opened.counts if path.endswith("/")}
    listed.update(f"{posixpath.dirname(path)}/" for path in copied)
    own = posixpath.join(request.tree.project.directory, "")
    read.update(path for path in listed if not path.startswith(own))
    read.update(path for path in (HISTORY, TAGS) if opened.counts[path] or not opened.is_complete)
    present = (
        posixpath.join(directory, name)
        for directory in directories
        if (copy.root / directory).is_dir()
        for name in os.listdir(copy.root / directory)
    )
    return ProjectWheel(
        filename,
        tuple(sorted((copies | generated).items())),
        tuple(installed),
        tuple(requires),
        tuple(
            each.module for each in entry_points if each.group in SCRIPT_GROUPS and not each.extras
        ),
        tuple(sorted(read)),
        tuple(sorted({*present, *generated.values()} - {*copy.paths, *directories, ".git"})),
    )


def _traced_build(copy: Checkout, directories: list[str]) -> tuple[str, tracing.Opened, set[str]]:
    """Return the wheel's name, what was opened, and the endings of paths that Python reread."""
    build, log = copy.build, copy.build.output / "opened"
    (build.placeholders["site_packages"] / "gusset-opened.pth").write_text(tracing.PYTHON_HOOK)
    log.touch()
    variables = {**build.variables, tracing.LOG_VARIABLE: str(log)}
    if not build.sandbox:  # There, all builds have the same paths anyway.
        variables["CPPFLAGS"] = shlex.quote(f"-fdebug-prefix-map={build.output.parent}=/build")
    watched = [(each, copy.root / each) for each in directories]
    if (copy.top / ".git").exists():
        watched += [(each, copy.top / each) for each in (".git", TAGS)]
    with tracing.watching(watched) as opened:
        filename = (
            replace(build, variables=variables).hooks().build_wheel(build.inside(build.output))
        )
    counts = Counter(os.fsdecode(log.read_bytes()).split("\0"))
    twice = (path.split("/") for path, count in counts.items() if count > 1)
    return filename, opened, {"/".join(parts[at:]) for parts in twice for at in range(len(parts))}


def _places(copies: Mapping[str, str], made: Mapping[str, bytes]) -> dict[str, str]:
    """Give a path to each made file that lies among the repository's modules."""
    roots = {
        directory: path.removesuffix(name)
        for name, path in copies.items()
        for directory in ("", *directories_of([name]))
    }
    found = {}
    for name in made:
        # An extension at the top goes where an editable install leaves it, to replace an old one.
        above = directories_of([name]) or ({""} if name.endswith(".so") else set())
        if known := above & roots.keys():
            found[name] = roots[max(known, key=len)] + name
    return found


def _check_source_roots(
    request: ProjectWheelRequest, copies: Mapping[str, str], made: Mapping[str, bytes]
) -> None:
    """Raise if the repository has the project's modules, but all under other names."""
    if any(name.endswith(".py") for name in copies):
        return
    for name in (name for name in made if name.endswith(".py")):
        roots = {p.removesuffix(name) for p in request.tree.paths if f"/{p}".endswith(f"/{name}")}
        if roots and roots.isdisjoint(posixpath.join(each, "") for each in request.source_roots):
            root = min(roots, key=len).rstrip("/")
            raise GussetError(
                f"{request.tree.project.address} installs {root}/{name} as {name}, but {root} is "
                "no source root, so its modules have other names here.\nAdd this to pants.toml:\n"
                f'  [source]\n  root_patterns.add = ["/{root}"]'
            )


def _without_description(name: str, content: bytes) -> bytes:
    """Cut the README out of METADATA, so that editing it changes no test's key."""
    if not re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
        return content
    headers = re.split(rb"\r?\n\r?\n", content)[0].rstrip(b"\r\n") + b"\n"
    return re.sub(rb"(?m)^Description:.*\n([ \t].*\n)*", b"", headers)
