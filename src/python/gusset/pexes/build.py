"""Building a PEX with Pex's own builder.

Pex's command line would resolve the wheels' metadata again, and refuse a stack that excludes or
overrides anything. It would also hash gigabytes whose hashes the lock has.
"""

# mypy: disable-error-code="import-untyped"

import copy
import csv
import functools
import io
import os
import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from pex.dist_metadata import Distribution
from pex.interpreter_constraints import InterpreterConstraints
from pex.layout import Layout
from pex.pex_builder import PEXBuilder
from pex.pex_info import PexInfo
from pex.variables import ENV
from pex.venv.bin_path import BinPath

from gusset.errors import GussetError
from gusset.files import link_or_copy, size_text, walk, write_atomically
from gusset.model import codec
from gusset.model.images.pexes import CODE_DIRECTORY, PexLayout, PexRequest
from gusset.model.stacks.pins import Package, canonical_name
from gusset.store import hashes, parallel
from gusset.store.context import Context
from gusset.store.install import overlaps, wheels, zips
from gusset.store.install.installs import planned_files
from gusset.store.install.own_code import warn_of_syntax_errors
from gusset.store.layout import Store

FORMAT = 1
# Larger zip files use an extension that Python could not import from before 3.13.
_LARGEST_ZIPAPP = 2**31 - 2**24


def build_pex(context: Context, request: PexRequest) -> None:
    summary = build(context, request, Path(CODE_DIRECTORY).absolute())
    # Beside the PEX too: `run` rewrites that, and has Pants write none of the outputs.
    paths = (Path(request.summary), Path(request.destination).with_suffix(".json"))
    write_atomically(dict.fromkeys(paths, f"{codec.dumps(summary, indent=2)}\n".encode()))


def build(context: Context, request: PexRequest, code: Path) -> dict[str, object]:
    """Write the PEX, and return a summary of it."""
    environment, destination = request.environment, Path(request.destination)
    warn_of_syntax_errors(context, request.host_python, code, request.address)
    packages = environment.packages
    paths = dict(zip(packages, parallel.each(context.package, packages)))
    sources = {str(path.relative_to(code)): path for path in walk(code)} if code.exists() else {}

    @functools.cache
    def wheel_files() -> dict[Package, list[wheels.File]]:
        return {pin: planned_files(context, pin, environment.interpreter) for pin in packages}

    def check(mark: Path) -> None:
        overlaps.check(environment.stack, wheel_files())
        mark.touch()

    def modules() -> Iterator[str]:
        yield from sources
        site = f"{environment.interpreter.site_packages}/"
        yield from (
            file.path.removeprefix(site) for files in wheel_files().values() for file in files
        )

    # So that a build after a source edit need not list every file of every wheel.
    context.store.ensure("checked", codec.digest(FORMAT, environment.key), check)
    _check_entry_point(request, modules())

    files = {pin: _without_omitted_files(context.store, pin, paths[pin]) for pin in packages}
    size = sum(path.stat().st_size for path in (*sources.values(), *files.values()))
    if request.layout == PexLayout.ZIPAPP and size > _LARGEST_ZIPAPP:
        raise GussetError(
            f"{request.address} would be {size_text(size)}, and Python cannot start a zip file of "
            'over 2 GB. Remove layout="zipapp", to get a directory.'
        )
    destination.parent.mkdir(parents=True, exist_ok=True)
    with (
        context.store.scratch() as scratch,
        tempfile.TemporaryDirectory(
            prefix=f".{destination.name}.", dir=destination.parent
        ) as beside,
        ENV.patch(PEX_ROOT=str(scratch / "cache")),
    ):
        mask = os.umask(0o022)
        try:
            builder = _builder(request, sources, files, scratch)
            layout = Layout.for_value(str(request.layout))
            builder.build(
                f"{beside}/new", bytecode_compile=False, deterministic=True, layout=layout
            )
        finally:
            os.umask(mask)
        if destination.exists():
            destination.rename(f"{beside}/old")
        os.rename(f"{beside}/new", destination)
    return {
        "format": FORMAT,
        "target": request.address,
        "platform": request.platform,
        "python": environment.interpreter.minor_version,
        "layout": request.layout,
        "pex_hash": builder.info.pex_hash,
        "size": size,
        "packages": {pin.name: pin.version for pin in packages},
        "data": request.data,
    }


def _builder(
    request: PexRequest, sources: Mapping[str, Path], files: Mapping[Package, Path], scratch: Path
) -> PEXBuilder:
    version = request.environment.interpreter.minor_version
    info = PexInfo.default()
    info.deps_are_wheel_files = True  # So nothing is unpacked or compressed again.
    # NVIDIA's libraries find each other by relative paths, so they need one real site-packages.
    info.venv = info.venv_site_packages_copies = info.includes_tools = True
    info.venv_bin_path = BinPath.PREPEND  # Console scripts are on PATH, as in a test or an image.
    info.max_install_jobs = 0  # One for each core.
    info.emit_warnings = False  # They would be about shared files, which have been checked.
    info.interpreter_constraints = InterpreterConstraints.parse(f"CPython=={version}.*")
    info.inject_args, info.inject_env = request.args, dict(request.env)
    builder = PEXBuilder(str(scratch / "pex"), pex_info=info)
    builder.set_shebang(f"/usr/bin/env python{version}")
    if request.entry_point:
        builder.set_entry_point(request.entry_point)
    for name, path in sources.items():
        builder.add_source(str(path), name)

    required = set()
    for pin, path in files.items():
        link_or_copy(path.resolve(), scratch / pin.filename)
        distribution = Distribution.load(str(scratch / pin.filename))
        builder.add_distribution(distribution, fingerprint=pin.key)
        required |= {canonical_name(needed.name) for needed in distribution.requires()}
        # The lock has settled every version. Pex checks them again when the PEX first starts.
        builder.add_requirement(f"{pin.name}=={distribution.version}")
        info.add_override(f"{pin.name}=={distribution.version}")
    for name in sorted(required - {pin.name for pin in files}):
        info.add_exclude(name)
    return builder


def _check_entry_point(request: PexRequest, paths: Iterable[str]) -> None:
    module = request.entry_point.partition(":")[0]
    inside = "__init__" if ":" in request.entry_point else "__main__"
    stem = re.escape(module.replace(".", "/"))
    pattern = re.compile(rf"{stem}(/{inside})?(\.py|(\.[\w-]+)?\.so)")
    if module and not any(map(pattern.fullmatch, paths)):
        raise GussetError(
            f"{request.address}: `entry_point` names {module}, which is no runnable module of your "
            f"code or of {request.environment.stack}.\n"
            "Correct it, or give its file a python_sources() target."
        )


def _without_omitted_files(store: Store, package: Package, wheel: Path) -> Path:
    """Copy a wheel without the files in `omit_files`. The rest keep their compressed bytes."""

    def is_kept(name: str) -> bool:
        installed = re.sub(r"^[^/]+\.data/[^/]+/", "", name)
        return not any(fnmatchcase(installed, glob) for glob in package.omitted)

    def make(path: Path) -> None:
        with zipfile.ZipFile(path, "w") as archive:
            for name, member in zips.members(hashes.checked(wheel), package.filename).items():
                if re.fullmatch(r"[^/]+\.dist-info/RECORD", name):
                    rows = csv.reader(io.StringIO(member.read().decode()))
                    text = io.StringIO()
                    csv.writer(text).writerows(row for row in rows if row and is_kept(row[0]))
                    archive.writestr(zipfile.ZipInfo(name), text.getvalue())
                elif is_kept(name):
                    _copy_member(member, archive)
        path.chmod(0o444)

    return store.ensure("trimmed", package.key, make) if package.omitted else wheel


def _copy_member(member: zips.Member, archive: zipfile.ZipFile) -> None:
    info = copy.copy(member.info)
    info.extra, info.flag_bits = b"", 0
    if not member.deflated:
        info.compress_type = zipfile.ZIP_STORED
        with archive.open(info, "w") as stream:
            stream.writelines(member.content())
        return
    zips.append_deflated(archive, info, (raw for raw, _ in member.raw_and_content()))
