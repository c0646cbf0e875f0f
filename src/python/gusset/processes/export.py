"""Writes a stack's virtualenv into dist/, with its wheels and a pylock.toml for other tools."""

from __future__ import annotations

import subprocess
from pathlib import Path

from gusset import codec
from gusset.processes import handoff
from gusset.processes.requests import ExportRequest
from gusset.stacks import pylock
from gusset.store.environments import create_environment
from gusset.store.fetch import Fetcher
from gusset.store.files import link_or_copy
from gusset.store.interpreters import ensure_interpreter


def main(fetcher: Fetcher, text: str) -> int:
    request = codec.loads(ExportRequest, text)
    directory, interpreter = Path(request.directory), request.environment.interpreter
    # For the activation scripts. Everything else that this writes is replaced below.
    python = ensure_interpreter(fetcher, interpreter)
    subprocess.run([python, "-I", "-m", "venv", "--without-pip", directory], check=True)
    create_environment(fetcher, request.environment, directory, directory)
    # While this link leads somewhere, cleaning up keeps the interpreter.
    fetcher.store.ensure(
        "exports",
        codec.digest(request.directory),
        lambda link: link.symlink_to(directory),
        sealed=False,
    )
    roots = "".join(f"{root}\n" for root in request.source_roots)
    (directory / interpreter.site_packages / "source-roots.pth").write_text(roots)
    wheels = directory / handoff.BUILT_WHEELS
    wheels.mkdir(exist_ok=True)
    for package in request.environment.packages:
        if not (wheels / package.filename).exists():
            link_or_copy(fetcher.package(package), wheels / package.filename)
    (directory / ExportRequest.FILE).unlink()
    (directory / "pylock.toml").write_text(pylock.render(request.environment, wheels.name))
    return 0
