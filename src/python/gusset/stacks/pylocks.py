"""Writing a pylock.toml and its files, for other installers."""

from pathlib import Path

from gusset.files import link_or_copy
from gusset.model.environments import ExportRequest
from gusset.model.requests import BUILT_WHEELS
from gusset.model.stacks.lockfile import render_pylock
from gusset.model.stacks.pylocks import PylockRequest
from gusset.store import parallel
from gusset.store.context import Context


def export(context: Context, request: PylockRequest) -> None:
    directory, packages = Path(request.directory), request.environment.packages
    wheels = directory / BUILT_WHEELS
    wheels.mkdir(exist_ok=True)
    for package, blob in zip(packages, parallel.each(context.package, packages)):
        if not (wheels / package.filename).exists():
            link_or_copy(blob, wheels / package.filename)
    (directory / ExportRequest.FILE).unlink()
    (directory / "pylock.toml").write_text(render_pylock(request.environment, wheels.name))
