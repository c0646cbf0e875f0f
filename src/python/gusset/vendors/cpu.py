"""The CPU, which needs no probing and no lease."""

from collections.abc import Sequence

from gusset.model.hardware import Need
from gusset.vendors.interface import Vendor


class Cpu(Vendor):
    kind = "cpu"
    device_name = "CPU"
    accelerators = ("cpu",)
    # Without the last, libtpu asks a cloud metadata server where it is.
    platform_variables = {"JAX_PLATFORMS": "cpu", "PJRT_DEVICE": "CPU", "TPU_SKIP_MDS_QUERY": "1"}

    def variables(self, need: Need, leased: Sequence[str], model: str = "") -> dict[str, str]:
        # A test that asks for no number of devices may choose its own, as with XLA_FLAGS.
        counts = ("JAX_NUM_CPU_DEVICES", "CPU_NUM_DEVICES") if need.count else ()
        return {"DS_ACCELERATOR": "cpu", **dict.fromkeys(counts, str(need.count))}


CPU = Cpu()
