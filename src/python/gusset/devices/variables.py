"""The variables that point frameworks at a test's devices, and away from all others."""

from __future__ import annotations

from collections.abc import Sequence

from gusset.devices.inventory import Need

# A CUDA context and its libraries take memory that the frameworks' allocators do not count.
_USABLE_PART_OF_A_SHARE = 0.9
_TPU_BOUNDS = {1: "1,1,1", 2: "1,2,1", 4: "2,2,1"}


def variables(need: Need, leased: Sequence[str] = ()) -> dict[str, str]:
    """A platform that JAX is told to use must start: it does not fall back to the CPU."""
    if need.kind == "gpu":
        return {
            "JAX_PLATFORMS": "cuda,cpu",
            "CUDA_VISIBLE_DEVICES": ",".join(leased),
            **_memory_limits(need.share),
        }
    if need.kind == "tpu":
        return {
            "JAX_PLATFORMS": "tpu,cpu",
            "PJRT_DEVICE": "TPU",
            "CUDA_VISIBLE_DEVICES": "",
            **_some_chips(need.count, len(leased)),
        }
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


def _memory_limits(share: float) -> dict[str, str]:
    if share == 1:
        return {}
    fraction = f"{share * _USABLE_PART_OF_A_SHARE:.4g}"
    return {
        "XLA_PYTHON_CLIENT_MEM_FRACTION": fraction,
        "XLA_CLIENT_MEM_FRACTION": "",  # Its newer name. JAX refuses to start if both have values.
        "GUSSET_MEMORY_FRACTION": fraction,  # The pytest plugin passes it to torch.
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    }


def _some_chips(count: int, on_host: int) -> dict[str, str]:
    """libtpu can be held to 1, 2 or 4 chips. Any other number gets the whole host."""
    if count == on_host or count not in _TPU_BOUNDS:
        return {}
    return {
        "TPU_VISIBLE_CHIPS": ",".join(map(str, range(count))),
        "TPU_CHIPS_PER_PROCESS_BOUNDS": _TPU_BOUNDS[count],
        "TPU_PROCESS_BOUNDS": "1,1,1",
    }
