"""Refuses to run Gusset's processes elsewhere, since they need this machine's store and devices.

No rule can: with `remote_execution`, Pants asks the server even for the user's variables.
"""

from typing import Any

from pants.option.errors import OptionsError

from gusset.backend.versions import DynamicRemoteOptions

_from_options = DynamicRemoteOptions.from_options


def _unless_all_is_remote(options: Any, *rest: Any, **named: Any) -> Any:
    given = options.for_global_scope()
    if given.remote_execution and not options.for_scope("environments-preview").names:
        # Without a daemon, Pants would show a traceback.
        raise (OptionsError if given.pantsd else SystemExit)(
            "`remote_execution` would send Gusset's processes away from this machine's store and "
            "devices.\nTurn it off; a remote cache works without it. To keep it for other "
            "backends, give their targets a `remote_environment`, and list that in "
            "[environments-preview].names."
        )
    return _from_options(options, *rest, **named)


def apply() -> None:
    DynamicRemoteOptions.from_options = _unless_all_is_remote  # type: ignore[assignment,method-assign]
