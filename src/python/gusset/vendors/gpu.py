"""What NVIDIA's and AMD's GPUs have in common: the frameworks' allocators, and NCCL's log."""

from collections.abc import Mapping, Sequence

from gusset.model.hardware import Need
from gusset.vendors.interface import Vendor

# A context and its libraries take memory that the frameworks' allocators do not count.
_USABLE_PART_OF_A_SHARE = 0.9


class Gpu(Vendor):
    is_divisible = True
    slurm_option = "--gpus-per-node"
    image_packages = ("ibverbs-providers",)
    # The second is AWS's plugin, which takes libfabric's TCP provider if there is no EFA.
    socket_fallback = r"NCCL INFO (Using network Socket|NET/OFI Selected [Pp]rovider is (tcp|sock))"

    def network_log_variables(self, declared: Mapping[str, str]) -> dict[str, str]:
        if declared.get("NCCL_NET", "").lower() == "socket":
            return {}
        level = "TRACE" if declared.get("NCCL_DEBUG", "").upper() == "TRACE" else "INFO"
        parts = declared.get("NCCL_DEBUG_SUBSYS", "")
        parts = f"{parts},INIT" if parts and not parts.startswith("^") else "INIT"
        return {"NCCL_DEBUG": level, "NCCL_DEBUG_SUBSYS": parts, "NCCL_DEBUG_FILE": ""}

    def variables(self, need: Need, leased: Sequence[str], model: str = "") -> dict[str, str]:
        variables = super().variables(need, leased)
        if need.devices < 1:
            fraction = f"{need.devices * _USABLE_PART_OF_A_SHARE:.4g}"
            variables |= {
                "XLA_PYTHON_CLIENT_MEM_FRACTION": fraction,
                "XLA_CLIENT_MEM_FRACTION": "",  # Its newer name. JAX fails if both have values.
                "GUSSET_MEMORY_FRACTION": fraction,  # The pytest plugin passes it to torch.
                "TF_FORCE_GPU_ALLOW_GROWTH": "true",
            }
        return variables
