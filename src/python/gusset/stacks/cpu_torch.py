"""Saying when a CPU stack has torch's build for CUDA, as the main index gives it on Linux."""

from collections.abc import Mapping

from gusset.files import size_text
from gusset.model.queries import SizesRequest
from gusset.model.stacks.pins import Package
from gusset.model.stacks.slices import Slicer
from gusset.model.stacks.stack import Stack
from gusset.stacks.sizes import measure
from gusset.store.context import Context

_INDEX = "https://download.pytorch.org/whl/cpu"
_FOR_CUDA = ("nvidia-", "cuda-", "triton")


def cpu_torch_note(context: Context, stack: Stack, pins: Mapping[str, Package]) -> str:
    if stack.accelerator != "cpu" or "torch" not in pins:
        return ""
    needed = Slicer(pins.values()).of(["torch"], with_companions=False)
    if not (for_cuda := tuple(pin for pin in needed if pin.name.startswith(_FOR_CUDA))):
        return ""
    total = sum(size.bytes or 0 for size in measure(context, SizesRequest(for_cuda)))
    names = [name for name in ("torch", "torchaudio", "torchvision") if name in pins]
    if stack.followed:
        only_for = ', extra = "cpu"' if "cpu" in stack.choice.extras else ""
        where = "have the project require torch itself, and add to its pyproject.toml"
        lines = [
            "[tool.uv.sources]",
            *(f'{name} = {{ index = "pytorch-cpu"{only_for} }}' for name in names),
        ]
        lines += [
            "[[tool.uv.index]]",
            'name = "pytorch-cpu"',
            f'url = "{_INDEX}"',
            "explicit = true",
        ]
    else:
        where = "add"
        pairs = ", ".join(f'"{name}": "pytorch-cpu"' for name in names)
        lines = [
            f"package_indexes={{{pairs}}},  # to the stack",
            f'indexes = {{ pytorch-cpu = "{_INDEX}" }}  # under [gusset] in pants.toml',
        ]
    cost = f", {size_text(total)} to download" if total else ""
    return "\n    ".join(
        [
            f"{stack.address} is a CPU stack, but has torch's build for CUDA. That brings "
            f"{len(for_cuda)} packages that it cannot use{cost}. For the CPU build, {where}:",
            *lines,
        ]
    )
