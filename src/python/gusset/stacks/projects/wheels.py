"""Building a project's wheel, and telling what the build made from what it merely copied."""

import os
import posixpath
import re
import shlex
import shutil
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from hashlib import sha256
from importlib import metadata
from pathlib import Path

from gusset.errors import GussetError
from gusset.files import contained, directories_of, write_atomically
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
from gusset.model.toolchains import is_compiled
from gusset.sandboxes.bubblewrap import Bubblewrap
from gusset.stacks.builds.progress import reporting
from gusset.stacks.projects import build_hook, tracing
from gusset.stacks.projects.checkouts import Checkout, working_copy
from gusset.stacks.projects.distributions import check_lock
from gusset.stacks.small_wheels import write_wheel
from gusset.store.context import Context
from gusset.store.install.wheels import SCRIPT_GROUPS

_RESULT = "result.json"


def build_wheel(
    context: Context, request: ProjectWheelRequest, bubblewrap: Bubblewrap | None = None
) -> ProjectWheel:
    inputs = {p: digest for p, digest in request.inputs if digest and p != HISTORY and p[-1] != "/"}

    def kept_for(files: Mapping[str, str]) -> Path:
        key = codec.digest(replace(request, inputs=()), files)
        return Path(context.machine.handoff, "projects", key)

    if (kept := kept_for(inputs)).exists():
        shutil.copytree(kept, ".", dirs_exist_ok=True)
        shutil.rmtree(kept)
        return codec.loads(ProjectWheel, Path(_RESULT).read_bytes())

    root, environment = Path(context.machine.build_root), request.environment
    tree = replace(request.tree, paths=tuple(sorted({*request.tree.paths, *inputs})))
    with working_copy(
        context, root, tree, environment, request.toolchain, bubblewrap, at_nearest_tag=True
    ) as copy:
        check_lock(copy.build, tree.project, environment, request.toolchain)
        files = (path for path in copy.paths if not (copy.root / path).is_symlink())
        given = {path: fingerprint(copy.root / path) for path in files}
        if changed := [path for path in inputs if given.get(path, inputs[path]) != inputs[path]]:
            raise GussetError(f"{changed[0]} changed while Gusset was reading it. Try again.")
        shown = reporting(context.progress, copy.build, tree.project.address)
        with shown if any(map(is_compiled, tree.paths)) else nullcontext():
            result = _build(copy, request, given)

    # The next request will name all that this build read, and need not build again.
    if not dict(request.inputs).keys() >= set(result.read):
        kept = kept_for(inputs | {path: given[path] for path in result.read if path in given})
        for directory in filter(os.path.exists, (WHEEL, GENERATED)):
            shutil.copytree(directory, kept / directory, dirs_exist_ok=True)
        (kept / _RESULT).write_text(codec.dumps(result))
    return result


@dataclass(frozen=True)
class _Trace:
    filename: str  # Of the wheel.
    opened: tracing.Opened
    by_python: Counter[str]  # Paths from the build root, which may lead out of it.


def _traced_build(copy: Checkout) -> _Trace:
    build, log = copy.build, copy.build.output / "opened"
    site = build.placeholders["site_packages"]
    shutil.copy(build_hook.__file__, site / "_gusset_build.py")
    (site / "_gusset_build.pth").write_text("import _gusset_build; _gusset_build.install()\n")
    log.touch()
    variables = {**build.variables, build_hook.VARIABLE: str(log)}
    if not build.sandbox:  # There, all builds have the same paths anyway.
        variables["CPPFLAGS"] = shlex.quote(f"-fdebug-prefix-map={build.scratch}=/build")
    watched = [(directory, copy.root / directory) for directory in copy.directories]
    if (copy.top / ".git").exists():
        watched += [(name, copy.top / name) for name in (".git", TAGS)]
    hooks = replace(build, variables=variables).hooks()
    with tracing.watching(watched) as opened:
        filename = hooks.build_wheel(build.inside(build.output))
    root = build.inside(copy.root) if build.sandbox else copy.root.resolve()
    notes = os.fsdecode(log.read_bytes()).split("\0")[:-1]
    return _Trace(filename, opened, Counter(path.removeprefix(f"{root}/") for path in notes))


def _read(
    trace: _Trace, copy: Checkout, directory: str, sources: Mapping[str, str]
) -> Iterator[str]:
    """Yield the paths on which a build depended. `sources` has the file of each copied member."""
    counts, own = trace.opened.counts, posixpath.join(directory, "")
    if not trace.opened.is_complete:
        yield from (*copy.paths, HISTORY, TAGS)
        return
    # A backend opens a file once to copy it, and then each copy once. Any more is to read it.
    twice = (path.split("/") for path, count in trace.by_python.items() if count > 1)
    reread = {"/".join(parts[at:]) for parts in twice for at in range(len(parts))}
    copied = {
        path for name, path in sources.items() if counts[path] == 1 and not {name, path} & reread
    }
    yield from (
        path for path in (*copy.paths, HISTORY, TAGS) if counts[path] and path not in copied
    )

    # The key has the names of the project's own files, but not those of the others.
    listed = {path for path in counts if path.endswith("/")}
    listed.update(f"{posixpath.dirname(path)}/" for path in copied)
    sought = {path.rstrip("/") for path in trace.by_python if not path.startswith(("/", own))}
    missed = sought - {*copy.paths, *copy.directories}
    others = (*listed, *missed, *(f"{path}/" for path in missed))
    yield from (path for path in others if not path.startswith((own, ".git/")))


def _build(copy: Checkout, request: ProjectWheelRequest, given: Mapping[str, str]) -> ProjectWheel:
    trace, copies, sources, made = _traced_build(copy), {}, {}, {}
    with zipfile.ZipFile(copy.build.output / trace.filename) as wheel:
        members = {contained(i.filename, trace.filename): i for i in wheel.infolist()}
        for name in sorted(name for name in members if not members[name].is_dir()):
            content = wheel.read(members[name])
            for path in (posixpath.join(root, name) for root in request.source_roots):
                real = os.path.relpath(os.path.realpath(copy.root / path), copy.root.resolve())
                is_used = trace.opened.counts[real] or not trace.opened.is_complete
                if is_used and given.get(real, "").startswith(sha256(content).hexdigest()):
                    # Behind a link to its directory, a module keeps the path that git has for it.
                    copies[name] = real if f"/{real}".endswith(f"/{name}") else path
                    sources[name] = real
                    break
            else:
                made[name] = content
        (info,) = {name.partition("/")[0] for name in made if name.endswith(".dist-info/WHEEL")}
        distribution = metadata.PathDistribution(zipfile.Path(wheel, f"{info}/"))
        requires, points = distribution.requires or (), distribution.entry_points

    _check_source_roots(request, copies, made)
    generated = _places(copies, made)
    installed = {n: _without_description(n, made[n]) for n in made if n not in generated}
    files = {Path(GENERATED, path): made[name] for name, path in generated.items()}
    write_atomically({Path(WHEEL, trace.filename): write_wheel(installed), **files})
    for name in (name for name in generated if members[name].external_attr >> 16 & 0o100):
        Path(GENERATED, generated[name]).chmod(0o755)

    remaining = (directory for directory in copy.directories if (copy.root / directory).is_dir())
    present = {posixpath.join(d, name) for d in remaining for name in os.listdir(copy.root / d)}
    scripts = (point for point in points if point.group in SCRIPT_GROUPS and not point.extras)
    read = set(_read(trace, copy, request.tree.project.directory, sources))
    if any(map(is_compiled, request.tree.paths)):
        read -= _only_described(read - {*sources.values()}, trace.filename, copy, made)
    return ProjectWheel(
        trace.filename,
        tuple(sorted((copies | generated).items())),
        tuple(installed),
        tuple(requires),
        tuple(script.module for script in scripts),
        tuple(sorted(read)),
        tuple(sorted({*present, *generated.values()} - {*copy.paths, *copy.directories, ".git"})),
    )


def _only_described(
    read: set[str], wheel: str, copy: Checkout, made: Mapping[str, bytes]
) -> set[str]:
    """Find a README that only became the description, and so is not worth compiling again for."""
    found, version = set(), wheel.split("-")[1].encode()
    for path in (p for p in read if Path(p).stem.lower() == "readme" and (copy.root / p).is_file()):
        text = (copy.root / path).read_bytes().strip()
        holders = [posixpath.basename(name) for name in made if text in made[name]]
        if holders == ["METADATA"] and version not in text:  # It may have been read from there.
            found.add(path)
    return found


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
        if roots and roots.isdisjoint(posixpath.join(path, "") for path in request.source_roots):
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
