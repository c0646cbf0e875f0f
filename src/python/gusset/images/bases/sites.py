"""Where an image's packages go: a virtualenv of Gusset's, or the base's own Python."""

import posixpath
import re
from dataclasses import dataclass

from gusset.errors import GussetError
from gusset.images.bases.base_files import BaseFiles
from gusset.model.stacks.pins import Interpreter

PYTHON = "opt/python"
VENV = "opt/venv"
_LIBS = ("lib", "lib64")


@dataclass(frozen=True)
class Site:
    python: str  # What scripts run, as an absolute path.
    prefix: str
    packages: str
    # The directories whose packages that Python can import, the first winning.
    visible: tuple[str, ...] = ()


def virtualenv_site(base: BaseFiles, interpreter: Interpreter, address: str) -> Site:
    taken = next((f"/{home}" for home in (VENV, PYTHON) if base.has(f"{home}/bin/python")), None)
    if taken or base.real_path("opt") != "opt":
        raise GussetError(
            f"{address}: its base already has {taken or 'a link at /opt'}, where Gusset "
            "would put Python.\nTo add to the base's own Python, build on a `base_image` that "
            'sets python="python3".'
        )
    return Site(f"/{VENV}/bin/python", VENV, f"{VENV}/{interpreter.site_packages}")


def base_python_site(base: BaseFiles, python: str, path: str, version: str, address: str) -> Site:
    """Find where `python -m pip install` would put packages. `path` is the image's PATH."""
    candidates = [python] if "/" in python else [f"{entry}/{python}" for entry in path.split(":")]
    program = next(filter(base.has, candidates), None)
    if not program:
        others = [f"/{file}" for file in base.files if re.search(r"bin/python[\d.]*$", file)]
        fix = f"Set `python` to one of: {', '.join(others)}" if others else "Remove `python`"
        raise GussetError(f"{address} has no program {python!r}. {fix}.")
    binary = base.real_path(program)
    home = posixpath.dirname(posixpath.dirname(binary))
    prefix = base.real_path(posixpath.dirname(posixpath.dirname(program)))
    config = base.text(f"{prefix}/pyvenv.cfg")
    if found := re.search(r"(?m)^home\s*=\s*(.+)/bin\s*$", config):
        home = base.real_path(found[1]) if binary.startswith(f"{prefix}/") else home
    library = f"python{version}"
    named = re.search(r"python(3\.\d+)$", binary) or re.search(r"version\w* = (3\.\d+)", config)
    present = any(base.has(f"{home}/{lib}/{library}/os.py") for lib in _LIBS)
    is_right_version = named[1] == version if named else present
    if not is_right_version:
        actual = f"Python {named[1]}" if named else "another Python"
        raise GussetError(
            f"{address}: {program} is {actual}, and the stack is locked for {version}.\n"
            "Set the stack's `python` to the image's version, then run ./pants generate-lockfiles."
        )

    def sites(root: str) -> list[str]:
        return [base.real_path(f"{root}/{lib}/{library}/site-packages") for lib in _LIBS]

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
