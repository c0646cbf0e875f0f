"""Where an image's packages go: a virtualenv of Gusset's, or the Python that a vendor shipped."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass

from gusset.errors import GussetError
from gusset.images.bases.survey import Survey
from gusset.store.pins import Interpreter, canonical_name

PYTHON = "opt/python"
VENV = "opt/venv"

_METADATA = re.compile(
    r"(.*-packages)/(([^/-]+)(?:-([^/-]+))?[^/]*\.(?:dist|egg)-info)(/\w+-?\w+)?"
)


@dataclass(frozen=True)
class Site:
    python: str  # What scripts run, as an absolute path.
    prefix: str
    packages: str
    # The directories whose packages that Python can import, the first winning.
    visible: tuple[str, ...] = ()


@dataclass(frozen=True)
class Installed:
    """A Python package that came with the base."""

    name: str
    version: str
    directory: str
    files: frozenset[str]  # Empty if it has no RECORD.


def own_site(base: Survey, interpreter: Interpreter, address: str) -> Site:
    taken = [f"/{each}" for each in (VENV, PYTHON) if base.has(f"{each}/bin/python")]
    if taken or base.real("opt") != "opt":
        raise GussetError(
            f"{address}: its base already has {(taken or ['a link at /opt'])[0]}, where Gusset "
            "would put Python.\nTo add to the base's own Python, build on a `base_image` that "
            'sets python="python3".'
        )
    return Site(f"/{VENV}/bin/python", VENV, f"{VENV}/{interpreter.site_packages}")


def vendor_site(base: Survey, python: str, path: str, version: str, address: str) -> Site:
    """Where `python -m pip install` would put packages. `path` is the image's PATH."""
    candidates = [python] if "/" in python else [f"{each}/{python}" for each in path.split(":")]
    program = next(filter(base.has, candidates), None)
    if not program:
        others = [f"/{each}" for each in base.files if re.search(r"bin/python[\d.]*$", each)]
        raise GussetError(
            f"{address} has no program {python!r}. "
            + (f"Set `python` to one of: {', '.join(others)}." if others else "Remove `python`.")
        )
    binary = base.real(program)
    home = posixpath.dirname(posixpath.dirname(binary))
    prefix = base.real(posixpath.dirname(posixpath.dirname(program)))
    config = base.text(f"{prefix}/pyvenv.cfg")
    if found := re.search(r"(?m)^home\s*=\s*(.+)/bin\s*$", config):
        home = base.real(found[1]) if binary.startswith(f"{prefix}/") else home
    library = f"python{version}"
    named = re.search(r"python(3\.\d+)$", binary) or re.search(r"version\w* = (3\.\d+)", config)
    present = any(base.has(f"{home}/{each}/{library}/os.py") for each in ("lib", "lib64"))
    if named[1] != version if named else not present:
        actual = f"Python {named[1]}" if named else "another Python"
        raise GussetError(
            f"{address}: {program} is {actual}, and the stack is locked for {version}.\n"
            "Set the stack's `python` to the image's version, then run ./pants generate-lockfiles."
        )

    def sites(root: str) -> list[str]:
        return [base.real(f"{root}/{each}/{library}/site-packages") for each in ("lib", "lib64")]

    system = sites(home)
    if home == "usr" and base.has("var/lib/dpkg/status"):  # Debian's Python, and so Ubuntu's.
        home = "usr/local"
        system = [f"{home}/lib/{library}/dist-packages", "usr/lib/python3/dist-packages"]
    elif home == "usr":
        system += sites("usr/local")
    if not config:
        return Site(program, home, system[0], tuple(system))
    shared = re.search(r"(?im)^include-system-site-packages\s*=\s*true", config)
    return Site(program, prefix, sites(prefix)[0], (*sites(prefix), *(system if shared else ())))


def installed(base: Survey, site: Site) -> dict[str, Installed]:
    found = []
    for path in base.files:
        match = _METADATA.fullmatch(path)
        if match and match[1] in site.visible and match[5] != "/RECORD":
            rows = base.files.get(f"{match[1]}/{match[2]}/RECORD", "").splitlines()
            names = (re.sub(r",,$", "", row).strip('"') for row in rows if row)
            files = frozenset(posixpath.normpath(f"{match[1]}/{name}") for name in names)
            found.append(Installed(canonical_name(match[3]), match[4] or "", match[1], files))
    found.sort(key=lambda package: site.visible.index(package.directory), reverse=True)
    return {package.name: package for package in found}
