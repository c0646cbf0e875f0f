"""NVIDIA's GPUs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence

from gusset.errors import Problem
from gusset.model.hardware import Device, Inventory
from gusset.model.platforms import version_tuple
from gusset.model.stacks.lock_rules import LockRule, ResolvedLock
from gusset.model.stacks.pins import Package
from gusset.vendors import nvidia_driver, nvidia_files, nvidia_smi
from gusset.vendors.gpu import Gpu
from gusset.vendors.interface import missing_runtimes

# Stubs are no driver. The loader's own directories would put the host's NCCL before the stack's.
_PASSED_OVER = re.compile(r".*/stubs/?|(/usr)?/lib(64)?(/\w+-linux-gnu)?/?")
_LEAST_CAPABILITIES = {"cuda11": "3.5", "cuda12": "5.0", "cuda13": "7.5"}


class Nvidia(Gpu):
    kind = nvidia_smi.KIND
    device_name = "GPU"
    # The first driver of each CUDA major. Later minor releases of CUDA run on it too.
    least_drivers = {"cuda11": 450, "cuda12": 525, "cuda13": 580}
    accelerators = tuple(least_drivers)
    platform_variables = {"JAX_PLATFORMS": "cuda,cpu"}
    has_compute_capability = True
    visibility_variable = "CUDA_VISIBLE_DEVICES"
    # Where NVIDIA's runtime is the default one, an image's own value would give it every GPU.
    container_hiding_variables = {"NVIDIA_VISIBLE_DEVICES": "void"}
    pod_resource = "nvidia.com/gpu"
    apptainer_flags = ("--nv",)
    driver_name = "NVIDIA"
    driver_libraries = ("libcuda.so*", "libnvidia-*", "libnvcuvid.so*", "libnvoptix.so*")
    driver_directory = "/usr/local/nvidia"  # GKE's device plugin does nothing but mount it.
    driver_state = (
        *("/run/nvidia-persistenced", "/run/nvidia-fabricmanager"),
        *("/usr/lib/wsl", "/usr/share/nvidia", "/usr/share/glvnd/egl_vendor.d"),
        *("/usr/share/vulkan/icd.d", "/etc/vulkan", "/etc/OpenCL/vendors"),
    )
    server_variable = "CUDA_MPS_PIPE_DIRECTORY"

    def probe(self, environ: Mapping[str, str]) -> Inventory:
        return nvidia_smi.probe(self._for_tools(environ))

    def _for_tools(self, environ: Mapping[str, str]) -> dict[str, str]:
        """Add the places where GKE and WSL keep the driver's programs, and what those load."""
        programs = [environ.get("PATH"), f"{self.driver_directory}/bin", "/usr/lib/wsl/lib"]
        libraries = [environ.get("LD_LIBRARY_PATH"), *self.driver_path(environ)]
        paths = {"PATH": programs, "LD_LIBRARY_PATH": libraries}
        return {**environ, **{name: ":".join(filter(None, path)) for name, path in paths.items()}}

    def inherited_variables(self, environ: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in environ.items() if name.startswith("CUDA_MPS_")}

    def server_directory(self, environ: Mapping[str, str]) -> str | None:
        directory = environ.get(self.server_variable) or "/tmp/nvidia-mps"
        return os.path.abspath(directory) if os.path.exists(f"{directory}/control") else None

    def driver_problem(self, accelerator: str, driver: str) -> Problem | None:
        least = self.least_drivers
        usable = [name for name in least if version_tuple(driver)[0] >= least[name]]
        if accelerator in usable:
            return None
        other = f', or use a stack with accelerator="{usable[-1]}"' if usable else ""
        return Problem(
            f"CUDA {accelerator.removeprefix('cuda')} needs NVIDIA driver {least[accelerator]} "
            f"or later, and this machine has {driver}",
            f"Upgrade the driver{other}",
        )

    def model_problem(self, accelerator: str, device: Device) -> Problem | None:
        least, has = _LEAST_CAPABILITIES, device.compute_capability
        usable = [
            name for name in least if version_tuple(has or "99") >= version_tuple(least[name])
        ]
        if accelerator in usable:
            return None
        return Problem(
            f"CUDA {accelerator.removeprefix('cuda')} needs compute capability "
            f"{least[accelerator]} or later, and this machine's {device.model} has {has}",
            f'Use a stack with accelerator="{usable[-1]}"' if usable else "Use a newer GPU",
        )

    def driver_path(self, environ: Mapping[str, str]) -> list[str]:
        listed = [*environ.get("LD_LIBRARY_PATH", "").split(":"), f"{self.driver_directory}/lib64"]
        real = (
            path for path in listed if path.startswith("/") and not _PASSED_OVER.fullmatch(path)
        )
        return [path for path in real if os.path.exists(f"{path}/libcuda.so.1")][:1]

    def driver_files(self, environ: Mapping[str, str]) -> dict[str, str]:
        return nvidia_files.find(self.driver_path(environ), self._for_tools(environ))

    def create_device_nodes(self, environ: Mapping[str, str]) -> None:
        nvidia_files.create_nodes(self._for_tools(environ))

    def devices_seen(self) -> list[str]:
        return nvidia_driver.visible_devices()

    def container_flags(self, devices: Sequence[str], *, podman: bool) -> list[str]:
        if podman:  # SELinux would deny the devices.
            flags = (f"--device={self.pod_resource}={device}" for device in devices)
            return ["--security-opt=label=disable", *flags]
        listed = f"device={','.join(devices)}"  # Docker reads the value as one field of CSV.
        return [f'--gpus="{listed}"' if devices[1:] else f"--gpus={listed}"]

    def image_variables(self, accelerator: str) -> dict[str, str]:
        # NVIDIA's container runtime mounts the driver only into images that ask for it, and
        # refuses to start one on a driver that is too old for it.
        return {
            "NVIDIA_VISIBLE_DEVICES": "all",
            "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
            "NVIDIA_REQUIRE_CUDA": f"cuda>={accelerator.removeprefix('cuda')}.0",
        }

    def lock_rules(self) -> dict[str, LockRule]:
        return {"cuda-major": _cuda_major, "runtime": _runtime}

    def accelerator_for(self, requirements: str) -> str | None:
        majors = re.findall(r"(?:\bcuda|-cu|\+cu)(1\d)", requirements)
        return next((f"cuda{n}" for n in majors if f"cuda{n}" in self.accelerators), None)


VENDOR = Nvidia()


def _cuda_major_of(pin: Package) -> str:
    if match := re.search(r"-cu(?:da)?(1\d)x?(-|$)", pin.name):
        return match[1]
    if match := re.search(r"\+cu(1\d)\d", pin.version):
        return match[1]
    # From CUDA 13, NVIDIA's wheels say so in their versions and not in their names.
    unsuffixed = ("nvidia-cuda-runtime", "nvidia-cuda-nvrtc", "nvidia-cublas", "cuda-toolkit")
    major = pin.version.partition(".")[0]
    return major if pin.name in unsuffixed and major != "0" else ""


def _cuda_major(lock: ResolvedLock) -> Iterator[Problem]:
    majors: dict[str, list[Package]] = {}
    for pin in lock.pins.values():
        if major := _cuda_major_of(pin):
            majors.setdefault(major, []).append(pin)

    def named(major: str) -> str:
        pins = majors[major]
        causes = {cause for pin in pins for cause in pin.via} - {pin.name for pin in pins}
        users = ", ".join(sorted(cause for cause in causes if cause in lock.pins))
        more = f" and {len(pins) - 3} more" if pins[3:] else ""
        listed = ", ".join(map(str, pins[:3])) + more
        return f"CUDA {major} ({listed}{f'; required by {users}' if users else ''})"

    fix = (
        "Choose builds for one CUDA: with an extra, an older version, `package_indexes`, or "
        '`substitutes` such as {"transformer-engine-cu12": "transformer-engine-cu13"}'
    )
    cuda = lock.stack.accelerator.partition("cuda")[2]
    if cuda and (others := sorted(set(majors) - {cuda})):
        yield Problem(
            f"this is a CUDA {cuda} stack, but it has {' and '.join(map(named, others))}",
            fix,
        )
    elif len(majors) > 1:
        yield Problem(f"it has both {' and '.join(map(named, sorted(majors)))}", fix)


def _runtime(lock: ResolvedLock) -> Iterator[Problem]:
    if lock.stack.accelerator in Nvidia.accelerators:
        torch, libraries = lock.pins.get("torch"), lock.matching("nvidia-*", "cuda-toolkit")
        built_for_cuda = bool(torch and (_cuda_major_of(torch) or torch.source))
        yield from missing_runtimes(
            lock,
            jax_runs=bool(lock.matching("jax-cuda*-plugin")),
            torch_runs=built_for_cuda or any("torch" in pin.via for pin in libraries),
            torch_fix="Take torch from a CUDA index with `package_indexes`",
        )
