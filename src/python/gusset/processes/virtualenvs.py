"""Makes a stack's virtualenv ready for a program."""

import json
import shutil
from pathlib import Path

from gusset.files import read_directory, write_atomically
from gusset.model.programs import DownloadsRequest, VirtualenvRequest
from gusset.model.projects import GENERATED, PLACED, placed_files
from gusset.store.context import Context
from gusset.store.downloads import ensure_downloads
from gusset.store.install.environments import ensure_environment
from gusset.testing import lookups


def find(context: Context, request: VirtualenvRequest) -> str:
    environment = request.environment
    place_generated_files(context, Path(GENERATED), request.obsolete)
    return str(ensure_environment(context, environment, lookups.additions(environment)))


def find_downloads(context: Context, request: DownloadsRequest) -> str:
    return str(ensure_downloads(context, request.downloads))


def place_generated_files(context: Context, directory: Path, obsolete: tuple[str, ...]) -> None:
    """Copy what projects' builds made into the working tree, as `pip install -e` does.

    They are noted, so that Gusset never takes them for the repository's own.
    """
    root, made = Path(context.machine.build_root), read_directory(directory)
    for path in obsolete:
        (root / path).unlink(missing_ok=True)
    placed = placed_files(root)
    new = {
        p: made[p] for p in made if not (root / p).exists() or (root / p).read_bytes() != made[p]
    }
    write_atomically({root / path: content for path, content in new.items()})
    for path in new:
        shutil.copymode(directory / path, root / path)
    if new:
        placed |= {path: (root / path).stat().st_mtime_ns for path in new}
        write_atomically({root / PLACED: json.dumps(placed).encode()})
