"""Gives Pants process slots for the machine's devices, beside the one for each core.

A test that waits for a device takes a slot. Tests on the CPU still run one to a core.
"""

import os
from dataclasses import replace
from typing import Any

from pants.option.global_options import ExecutionOptions

from gusset.backend import session
from gusset.vendors.registry import DEVICE_VENDORS

_OPTION = "process_execution_local_parallelism"
_FOR_EACH_DEVICE = 8

_from_options = ExecutionOptions.from_options


def _with_slots_for_devices(options: Any, *rest: Any) -> ExecutionOptions:
    execution = _from_options(options, *rest)
    vendors = DEVICE_VENDORS if options.is_default(_OPTION) else ()
    count = sum(len(vendor.probe(os.environ).devices) for vendor in vendors)
    session.device_slots = _FOR_EACH_DEVICE * count
    return replace(execution, **{_OPTION: getattr(execution, _OPTION) + session.device_slots})


def apply() -> None:
    ExecutionOptions.from_options = _with_slots_for_devices  # type: ignore[assignment,method-assign]
