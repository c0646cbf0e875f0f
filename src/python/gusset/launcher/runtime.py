"""The directory that the launcher installs: Pants's environment, Gusset's, and Pants's client."""

from __future__ import annotations

from pathlib import Path

from gusset import codec
from gusset.store import seals
from gusset.store.pins import Environment

PARTS = ("pants", "gusset")

# The modules that Gusset's processes import, and the packages of the `gusset` stack they are in.
DEPENDENCIES = {
    "backports": "backports-zstd",
    "coverage": "coverage",
    "isal": "isal",
    "packaging": "packaging",
    "pex": "pex",
    "pyproject_hooks": "pyproject-hooks",
    "rattler": "py-rattler",
    "urllib3": "urllib3",
    "uv": "uv",
}


def python(runtime: Path) -> Path:
    return runtime / "gusset/bin/python"


def is_complete(runtime: Path) -> bool:
    links = (runtime / directory / part for directory in ("", "pythons") for part in PARTS)
    return all(map(seals.is_intact, links)) and python(runtime).exists()


def write_pins(runtime: Path, environment: Environment) -> None:
    (runtime / "pins.json").write_text(codec.dumps(environment))


def read_pins(runtime: Path) -> Environment:
    return codec.loads(Environment, (runtime / "pins.json").read_bytes())
