"""Makes a stack's virtualenv ready for a program."""

from pathlib import Path

from gusset.files import read_directory, write_atomically
from gusset.model.programs import DownloadsRequest, VirtualenvRequest
from gusset.model.projects import GENERATED
from gusset.store.context import Context
from gusset.store.downloads import ensure_downloads
from gusset.store.environments import ensure_environment
from gusset.testing import lookups


def find(context: Context, request: VirtualenvRequest) -> str:
    environment = request.environment
    place_generated_files(context, Path(GENERATED))
    return str(ensure_environment(context, environment, lookups.additions(environment)))


def find_downloads(context: Context, request: DownloadsRequest) -> str:
    return str(ensure_downloads(context, request.downloads))


def place_generated_files(context: Context, directory: Path) -> None:
    """Copy what projects' builds made into the working tree, as `pip install -e` does."""
    root = Path(context.machine.build_root)
    files = {root / path: content for path, content in read_directory(directory).items()}
    write_atomically({p: files[p] for p in files if not p.exists() or p.read_bytes() != files[p]})
