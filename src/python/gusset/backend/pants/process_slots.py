"""Gives Pants process slots for the machine's devices, beside the one for each core.

A test that waits for a device takes a slot. Tests on the CPU still run one to a core.
"""

import os
from dataclasses import replace
from typing import Any

from pants.option.global_options import ExecutionOptions

from gusset.devices.host import probe

_OPTION = "process_execution_local_parallelism"
_FOR_EACH_DEVICE = 8

_from_options = ExecutionOptions.from_options
added = 0  # To the option's value, in the latest scheduler.


def _with_slots_for_devices(options: Any, *rest: Any) -> ExecutionOptions:
    global added
    execution = _from_options(options, *rest)
    added = _FOR_EACH_DEVICE * len(probe(os.environ).devices) if options.is_default(_OPTION) else 0
    return replace(execution, **{_OPTION: getattr(execution, _OPTION) + added})


def apply() -> None:
    ExecutionOptions.from_options = _with_slots_for_devices  # type: ignore[assignment,method-assign]
