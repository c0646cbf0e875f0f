"""Asking NVIDIA's driver itself which GPUs this process has."""

from __future__ import annotations

import ctypes
import uuid

from gusset.errors import GussetError

_NO_DEVICE = 100


def visible_devices() -> list[str]:
    """Return their UUIDs, having made a context on each."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise GussetError(f"{error}. Put the driver's directory on LD_LIBRARY_PATH.") from None

    def call(name: str, *arguments: object) -> None:
        if status := getattr(cuda, name)(*arguments):
            raise GussetError(f"{name} failed with CUDA error {status}.")

    if cuda.cuInit(0) == _NO_DEVICE:
        return []
    call("cuInit", 0)
    count, device, context = ctypes.c_int(), ctypes.c_int(), ctypes.c_void_p()
    call("cuDeviceGetCount", ctypes.byref(count))
    found = []
    for number in range(count.value):
        identity = ctypes.create_string_buffer(16)
        call("cuDeviceGet", ctypes.byref(device), number)
        call("cuDeviceGetUuid_v2", identity, device)  # The first version gives a MIG's parent.
        call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        found.append(str(uuid.UUID(bytes=identity.raw)))
    return found
