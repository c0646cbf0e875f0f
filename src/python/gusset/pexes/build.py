"""Building a PEX with Pex's own builder.

Pex's command line would resolve the wheels' metadata again, and refuse a stack that excludes or
overrides anything. It would also hash gigabytes whose hashes the lock has.
"""

# mypy: disable-error-code="import-untyped"

from __future__ import annotations

import functools
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from pex.dist_metadata import Distribution
from pex.interpreter_constraints import InterpreterConstraints
from pex.layout import Layout
from pex.pex_builder import PEXBuilder
from pex.pex_info import PexInfo
from pex.variables import ENV

from gusset import codec
from gusset.errors import GussetError
from gusset.pexes.spec import PexRequest
from gusset.pexes.trimming import trimmed
from gusset.store import hashes, overlaps, parallel, wheels
from gusset.store.fetch import Fetcher
from gusset.store.files import link_or_copy, walk
from gusset.store.pins import Package, canonical_name
from gusset.store.progress import size_text
from gusset.store.syntax import warn_of_syntax_errors

FORMAT = 1
# Larger zip files use an extension that Python could not import from before 3.13.
_LARGEST_ZIPAPP = 2**31 - 2**24


def build(fetcher: Fetcher, request: PexRequest, code: Path) -> dict[str, object]:
    """Write the PEX, and return a summary of it."""
    environment, destination = request.environment, Path(request.destination)
    warn_of_syntax_errors(fetcher, request.host_python, code, request.address)
    packages = environment.packages
    paths = dict(zip(packages, parallel.each(fetcher.package, packages)))
    sources = {str(path.relative_to(code)): path for path in walk(code)} if code.exists() else {}

    def plan(pin: Package) -> list[wheels.File]:
        with hashes.checked_on_failure(paths[pin]):
            return wheels.plan(paths[pin], pin, environment.interpreter)

    @functools.cache
    def plans() -> dict[Package, list[wheels.File]]:
        return {pin: plan(pin) for pin in packages}

    def check(mark: Path) -> None:
        overlaps.check(environment.stack, plans())
        mark.touch()

    def modules() -> Iterator[str]:
        yield from sources
        site = f"{environment.interpreter.site_packages}/"
        yield from (file.path.removeprefix(site) for files in plans().values() for file in files)

    # So that a build after a source edit need not list every file of every wheel.
    fetcher.store.ensure("checked", codec.digest(FORMAT, environment.key), check)
    _check_entry_point(request, modules())

    files = {pin: trimmed(fetcher.store, pin, paths[pin]) for pin in packages}
    size = sum(path.stat().st_size for path in (*sources.values(), *files.values()))
    if request.layout == "zipapp" and size > _LARGEST_ZIPAPP:
        raise GussetError(
            f"{request.address} would be {size_text(size)}, and Python cannot start a zip file of "
            'over 2 GB. Remove layout="zipapp", to get a directory.'
        )
    destination.parent.mkdir(parents=True, exist_ok=True)
    with (
        fetcher.store.scratch() as scratch,
        tempfile.TemporaryDirectory(prefix=f".{destination.name}.", dir=destination.parent) as near,
        ENV.patch(PEX_ROOT=str(scratch / "cache")),
    ):
        mask = os.umask(0o022)
        try:
            builder = _builder(request, sources, files, scratch)
            layout = Layout.for_value(request.layout)
            builder.build(f"{near}/new", bytecode_compile=False, deterministic=True, layout=layout)
        finally:
            os.umask(mask)
        if destination.exists():
            destination.rename(f"{near}/old")
        os.rename(f"{near}/new", destination)
    return {
        "format": FORMAT,
        "target": request.address,
        "platform": request.platform,
        "python": environment.interpreter.minor_version,
        "layout": request.layout,
        "pex_hash": builder.info.pex_hash,
        "size": size,
        "packages": {pin.name: pin.version for pin in packages},
    }


def _builder(
    request: PexRequest, sources: Mapping[str, Path], files: Mapping[Package, Path], scratch: Path
) -> PEXBuilder:
    version = request.environment.interpreter.minor_version
    info = PexInfo.default()
    info.deps_are_wheel_files = True  # So nothing is unpacked or compressed again.
    # NVIDIA's libraries find each other by relative paths, so they need one real site-packages.
    info.venv = info.venv_site_packages_copies = info.includes_tools = True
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
        required |= {canonical_name(each.name) for each in distribution.requires()}
        # The lock has settled every version. Pex checks them again when the PEX first starts.
        builder.add_requirement(f"{pin.name}=={distribution.version}")
        info.add_override(f"{pin.name}=={distribution.version}")
    for name in sorted(required - {pin.name for pin in files}):
        info.add_exclude(name)
    return builder


def _check_entry_point(request: PexRequest, paths: Iterable[str]) -> None:
    module = request.entry_point.partition(":")[0]
    inside = "__init__" if ":" in request.entry_point else "__main__"
    pattern = re.compile(
        rf"{re.escape(module.replace('.', '/'))}(/{inside})?(\.py|(\.[\w-]+)?\.so)"
    )
    if module and not any(map(pattern.fullmatch, paths)):
        raise GussetError(
            f"{request.address}: `entry_point` names {module}, which is no runnable module of your "
            f"code or of {request.environment.stack}.\n"
            "Correct it, or give its file a python_sources() target."
        )
