"""When the daemon keeps what it has, and when it must start afresh."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pants.base.build_environment import get_buildroot
from pants.option.errors import OptionsError
from pants.pantsd.pants_daemon_core import PantsDaemonCore

from gusset.backend import freshness, working_tree

_prepare = PantsDaemonCore.prepare
_handle_exceptions = PantsDaemonCore._handle_exceptions


def _prepare_for_todays_ignores(core: PantsDaemonCore, bootstrapper: Any, env: Any) -> Any:
    """Start a new scheduler if other files are ignored now, since one is told only once."""
    options = bootstrapper.bootstrap_options.for_global_scope()
    tree = working_tree.current(get_buildroot(), options, afresh=True)
    if core._scheduler and freshness.ignores_changed(core._scheduler.scheduler, tree):
        core._scheduler = None
    return _prepare(core, bootstrapper, env)


@contextmanager
def _survive_wrong_options(core: PantsDaemonCore) -> Iterator[None]:
    """Keep the daemon after a mistyped flag, which Pants takes for a sign that it is broken."""
    try:
        yield
    except Exception as error:
        if core._scheduler and isinstance(error, OptionsError):
            raise
        with _handle_exceptions(core):
            raise


def apply() -> None:
    PantsDaemonCore.prepare = _prepare_for_todays_ignores  # type: ignore[assignment,method-assign]
    PantsDaemonCore._handle_exceptions = _survive_wrong_options  # type: ignore[assignment,method-assign]
