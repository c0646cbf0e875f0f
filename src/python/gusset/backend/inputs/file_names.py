"""The names of the files that targets can own. They change only when a file comes or goes."""

from dataclasses import dataclass

from pants.engine.rules import rule

from gusset.backend.working_tree import WorkingTree
from gusset.inference.paths import parent


@dataclass(frozen=True)
class FileNames:
    """Sorted, and without virtualenvs. A linked directory is one name, so nothing comes twice."""

    paths: tuple[str, ...]


@rule
def list_file_names(tree: WorkingTree) -> FileNames:
    virtualenvs = tuple(f"{parent(path)}/" for path in tree.files if path.endswith("/pyvenv.cfg"))
    visible = tree.files.keys() - tree.hidden
    return FileNames(tuple(sorted(path for path in visible if not path.startswith(virtualenvs))))
