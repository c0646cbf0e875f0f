"""How pytest is started in a place. Sandboxes, containers and clusters subclass this."""

from collections.abc import Callable, Sequence
from pathlib import Path

from gusset.execution import supervise
from gusset.reaper import Reaper

Invocation = tuple[list[str], dict[str, str]]  # A command and its variables.


class Location:
    """Where pytest runs: by default on this machine, in the process's own directory."""

    owns_orphans = True
    has_the_hosts_system = True
    is_sandboxed = False
    is_on_this_machine = True
    has_its_own_python = False  # That of an image, in place of the stack's.
    system = ""  # Names the compiler and libraries, where those are not the host's.
    depth = 0  # How many processes lie between the command and pytest.

    def prepare(self, venv: Path) -> None:
        """Do any slow set-up, before devices are leased. It may change the working directory."""

    def share(self, path: Path, place: str, *, writable: bool = False) -> Path:
        """Make a path available to pytest, and return its name there. `place` is a suggestion."""
        return path

    def inside(self, path: Path) -> Path:
        """Return pytest's name for something in the process's own directory."""
        return path

    def invocation(
        self, plain: Invocation, scratch: Path, leased: Sequence[str], reaper: Reaper | None
    ) -> Invocation:
        """Adapt the command, and give it a home and a place for temporary files."""
        (home := scratch / "home").mkdir()
        return plain[0], {"HOME": str(home), "TMPDIR": str(home), **plain[1]}

    def execute(
        self, invocation: Invocation, scratch: Path, timeout: int | None, stop: Callable[[], bool]
    ) -> int | None:
        """Run one attempt. Return its exit code, or None if it timed out or `stop` said to."""
        return supervise.run(
            *invocation, timeout, adopt=self.owns_orphans, depth=self.depth, should_stop=stop
        )
