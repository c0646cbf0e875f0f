"""The variables that point frameworks at a test's devices, and away from all others."""

from __future__ import annotations

from gusset.devices.inventory import Need


def variables(need: Need) -> dict[str, str]:
    # A platform that JAX is told to use must start: it does not fall back to the CPU.
    if need.kind == "gpu":
        return {"JAX_PLATFORMS": "cuda,cpu"}
    if need.kind == "tpu":
        return {"JAX_PLATFORMS": "tpu,cpu", "PJRT_DEVICE": "TPU", "CUDA_VISIBLE_DEVICES": ""}
    count = str(max(need.count, 1))
    return {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": count,
        "PJRT_DEVICE": "CPU",
        "CPU_NUM_DEVICES": count,
        "DS_ACCELERATOR": "cpu",
        "CUDA_VISIBLE_DEVICES": "",
        # Without this, libtpu asks a cloud metadata server where it is.
        "TPU_SKIP_MDS_QUERY": "1",
    }
