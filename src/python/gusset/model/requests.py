"""The boundary between the backend and its processes: a typed request in, a typed result out."""

import typing
from typing import Any, ClassVar, Generic, TypeVar

R = TypeVar("R")

# Where a process finds its request and the wheels built for it, and where it leaves its result.
REQUEST_FILE = ".gusset/request.json"
BUILT_WHEELS = "wheels"  # Beside the request.
RESULT_FILE = ".gusset/result.json"
START_AGAIN = 75  # The exit code that stands for `StartAgain`.
# The handlers that run most often, or that an edit waits for.
_FORKED = (
    "processes.run_tests:run",
    "processes.run_cluster_tests:run",
    "processes.imports:read",
    "processes.imports:read_mentions",
    "processes.images:package",
    "processes.images:push",
    "stacks.listings:list_contents",
)


class StartAgain(Exception):
    """A process asks the backend to discard it and start another, in a new sandbox."""


class Request(Generic[R]):
    """A frozen dataclass that describes one kind of process, whose result is an `R`.

    The whole request is in the process's cache key.
    """

    # MODULE:FUNCTION within `gusset`. The function takes a context and this request.
    handler: ClassVar[str]

    @classmethod
    def result_type(cls) -> Any:
        return typing.get_args(cls.__orig_bases__[0])[0]  # type: ignore[attr-defined]

    def chosen_handler(self) -> str:
        return self.handler

    @property
    def may_be_forked(self) -> bool:
        """Whether `processes/fork_server.py` may answer it. A fork has no terminal."""
        return self.chosen_handler() in _FORKED

    def is_cacheable(self, result: R) -> bool:
        """Whether the process exits with 0, which lets Pants cache it."""
        return True
