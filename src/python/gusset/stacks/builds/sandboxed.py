"""Running the commands of a build in a sandbox, where every build has the same paths."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gusset.sandboxes.bubblewrap import Bubblewrap, Mount
from gusset.store.install.interpreters import MOUNTED_PYTHON, MOUNTED_VENV

_BUILD = "/gusset/build"


@dataclass(frozen=True)
class BuildSandbox:
    bubblewrap: Bubblewrap
    scratch: Path  # It holds all that the build may write to.
    venv: Path
    python: Path  # The interpreter's directory.
    more: tuple[Mount, ...] = ()

    def inside(self, text: str) -> str:
        """Rewrite the paths in a word or a value."""
        return text.replace(str(self.venv), MOUNTED_VENV).replace(str(self.scratch), _BUILD)

    @contextmanager
    def invocation(
        self, command: Sequence[str], environ: Mapping[str, str], cwd: str, *, is_hook: bool
    ) -> Iterator[tuple[list[str], dict[str, str]]]:
        words = list(map(self.inside, command))
        mounts = [
            Mount(self.scratch, _BUILD, writable=True),
            Mount(self.venv, MOUNTED_VENV, writable=True),
            Mount(self.python, MOUNTED_PYTHON),
            *self.more,
        ]
        if is_hook:  # pyproject_hooks runs: PYTHON ITS_SCRIPT HOOK A_TEMPORARY_DIRECTORY
            words[1], words[3] = "/gusset/hook/main.py", "/gusset/hook-files"
            mounts += [Mount(Path(command[1]), words[1]), Mount(Path(command[3]), words[3], True)]
        variables = {name: self.inside(value) for name, value in environ.items()}
        with tempfile.TemporaryDirectory(dir=self.scratch) as private:
            yield self.bubblewrap.invocation(
                words, variables, cwd=self.inside(cwd), private=Path(private), mounts=mounts
            )
