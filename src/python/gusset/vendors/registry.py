"""The vendors in this package, and the way from an accelerator or a test to its vendor."""

import importlib
import pkgutil
from collections.abc import Iterator, Sequence

from gusset import vendors
from gusset.model.hardware import Need
from gusset.vendors.cpu import CPU
from gusset.vendors.interface import Vendor


def _discover() -> Iterator[Vendor]:
    for module in pkgutil.iter_modules(vendors.__path__, f"{vendors.__name__}."):
        if vendor := getattr(importlib.import_module(module.name), "VENDOR", None):
            yield vendor


DEVICE_VENDORS = tuple(_discover())
KINDS = {vendor.kind: vendor for vendor in (CPU, *DEVICE_VENDORS)}
ACCELERATORS = {name: vendor for vendor in KINDS.values() for name in vendor.accelerators}
HIDING = dict(pair for vendor in DEVICE_VENDORS for pair in vendor.visibility(()).items())


def vendor_of(need: Need) -> Vendor:
    return ACCELERATORS[need.accelerator] if need.devices else CPU


def variables(need: Need, leased: Sequence[str] = (), model: str = "") -> dict[str, str]:
    """The variables that point frameworks at a test's devices, and away from all others."""
    vendor = vendor_of(need)
    return {**HIDING, **vendor.platform_variables, **vendor.variables(need, leased, model)}
