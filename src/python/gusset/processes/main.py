"""What every process does first and last. Run as: main.py MODULE HANDOFF_DIRECTORY REQUEST_FILE"""

from __future__ import annotations

import gc
import importlib
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    gc.disable()  # Imports make many objects and no garbage.
    _package = Path(__file__).absolute().parents[1]
    sys.path.insert(0, str(_package.parent))
    from gusset.processes import own_bytecode

    own_bytecode.keep(str(_package), str(Path(sys.prefix).parent))

from gusset import codec
from gusset.errors import GussetError, explained_os_errors
from gusset.processes import handoff
from gusset.store.fetch import Fetcher
from gusset.store.layout import Store
from gusset.store.progress import Progress
from gusset.store.repairs import repairing


def main(module: str, directory: Path, request: Path) -> int:
    try:
        with explained_os_errors(), (directory / handoff.PROGRESS_FILE).open("ab", 0) as log:
            settings = codec.loads(
                handoff.Settings, (directory / handoff.SETTINGS_FILE).read_text()
            )
            progress = Progress(lambda line: log.write(line.encode()))
            fetcher = Fetcher(
                Store(Path(settings.store), notes=directory),
                settings.machine,
                progress,
                request.with_name(handoff.BUILT_WHEELS),
            )
            work = importlib.import_module(module).main
            gc.freeze()
            gc.enable()
            return int(repairing(fetcher, lambda: work(fetcher, request.read_text())))
    except GussetError as error:
        print(error, file=sys.stderr)
        return 1


if __name__ == "__main__":
    status = main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # py-rattler's threads can crash an interpreter that shuts down in order.
