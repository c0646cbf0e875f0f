"""The directory that the launcher installs: Pants's environment, Gusset's, and Pants's client."""

from __future__ import annotations

from pathlib import Path

from gusset import codec
from gusset.store.pins import Environment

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
    return python(runtime).exists() and (runtime / "pants/bin/python").exists()


def write_pins(runtime: Path, environment: Environment) -> None:
    (runtime / "pins.json").write_text(codec.dumps(environment))


def read_pins(runtime: Path) -> Environment:
    return codec.loads(Environment, (runtime / "pins.json").read_bytes())
