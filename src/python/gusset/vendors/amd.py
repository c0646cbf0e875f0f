"""AMD's GPUs. They are read from the kernel as ROCm reads them, so probing needs no ROCm."""

from __future__ import annotations

import ctypes
import errno
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gusset.errors import GussetError, Problem
from gusset.model.hardware import Absence, Device, Inventory
from gusset.model.stacks.lock_rules import LockRule, ResolvedLock
from gusset.model.stacks.pins import Package
from gusset.vendors.gpu import Gpu
from gusset.vendors.interface import missing_runtimes

_ROOT = Path("/")
_ROCM = "/opt/rocm"  # JAX's plugin looks here for the libraries that its stack lacks.
# The first chooses among the machine's GPUs. HIP then chooses among those by the second, or if
# that is unset by the third. Any of them hides all GPUs when it is empty.
_ROCR, _HIP, _CUDA = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"
_INTEGRATED = re.compile(r"\bgfx(90[29c]|1013|103[3567]|1103|115\d)\b")
_LIBRARY = re.compile(r"lib(amdhip64|amd_|hsa-|hip[a-z]|MIOpen|rccl|roc(?!ksdb)).*")
_NO_DEVICE = 100


class Amd(Gpu):
    kind = "amdgpu"
    device_name = "AMD GPU"
    accelerators = ("rocm6", "rocm7", "rocm10")
    platform_variables = {"JAX_PLATFORMS": "rocm,cpu"}
    marks_partitions = False
    visibility_variable = _ROCR
    pod_resource = "amd.com/gpu"
    apptainer_flags = ("--rocm",)
    driver_name = "AMD"
    driver_state = ("/usr/share/libdrm", "/opt/amdgpu/share")  # The models' names.

    def probe(self, environ: Mapping[str, str]) -> Inventory:
        try:
            gpus = _gpus(_rocm(environ))
        except OSError as error:
            fix = "Join the groups render and video. A container needs /dev/kfd and /dev/dri."
            reason = f"{error.filename} cannot be opened: {error.strerror}"
            return Inventory(absences=(Absence(self.kind, reason, fix),))
        absences = []
        inner = _HIP if _HIP in environ else _CUDA
        # Slurm gives both the same numbers, which are the machine's.
        names = [_ROCR] if environ.get(inner) == environ.get(_ROCR) else [_ROCR, inner]
        for name in (name for name in names if name in environ):
            before, gpus = gpus, _chosen(gpus, environ[name])
            if hidden := len(before) - len(gpus):
                reason = f"{name} hides {hidden} of {len(before)}"
                absences.append(Absence(self.kind, reason, f"Unset {name} to test on all of them."))
        # As the smallest, a CPU's own graphics would get the tests that are meant for a card.
        cards = [gpu for gpu in gpus if not _INTEGRATED.search(gpu.model)]
        return Inventory(tuple(cards or gpus), tuple(absences))

    def visibility(self, devices: Sequence[str]) -> dict[str, str]:
        # Ray and ROCm's profiler, which JAX loads, fail if the last two differ.
        places = ",".join(map(str, range(len(devices))))
        return {_ROCR: ",".join(devices), _HIP: places, _CUDA: places}

    def driver_path(self, environ: Mapping[str, str]) -> list[str]:
        listed = environ.get("LD_LIBRARY_PATH", "").split(":")
        found = (path for path in listed if path.startswith("/") and _version_beside(Path(path)))
        return [path for path in found if any(Path(path).glob("libamdhip64.so*"))][:1]

    def driver_files(self, environ: Mapping[str, str]) -> dict[str, str]:
        if not (rocm := _rocm(environ)):
            return {}
        # ROCm takes these from the system, and no stack brings them.
        command = [shutil.which("ldd") or "true", f"{rocm}/lib/libhsa-runtime64.so.1"]
        loaded = subprocess.run(command, capture_output=True, errors="replace").stdout
        needed = re.findall(r"\t(lib(?:drm|elf|numa)\S+) => (/\S+)", loaded)
        return {_ROCM: str(rocm), **{f"lib/{n}": os.path.realpath(path) for n, path in needed}}

    def library_advice(self, library: str) -> str | None:
        advice = f"Add ROCm's wheels to the stack, or install the ROCm that has it in {_ROCM}"
        return advice if _LIBRARY.fullmatch(library) else None

    def devices_seen(self) -> list[str] | None:
        rocm = _rocm(os.environ)
        if not (library := rocm and min(rocm.glob("lib/libamdhip64.so*"), default=None)):
            return None
        try:
            hip = ctypes.CDLL(str(library))
        except OSError as error:
            raise GussetError(f"{error}. Mend the ROCm in {rocm}.") from None

        def call(name: str, *arguments: object) -> None:
            if (status := getattr(hip, name)(*arguments)) not in (0, _NO_DEVICE):
                raise GussetError(f"{name} failed with HIP error {status}.")

        count, found = ctypes.c_int(), []
        call("hipGetDeviceCount", ctypes.byref(count))
        for number in range(count.value):
            identity = ctypes.create_string_buffer(16)
            call("hipDeviceGetUuid", identity, number)
            call("hipSetDevice", number)
            call("hipFree", None)  # Makes a context.
            found.append(f"GPU-{identity.value.decode(errors='replace')}")
        known = {gpu.id for gpu in _gpus(rocm)}
        return [name if name in known else "" for name in found]

    def container_flags(self, devices: Sequence[str], *, podman: bool) -> list[str]:
        # All nodes go in, so that the GPUs keep their numbers.
        flags = ["--device=/dev/kfd", "--device=/dev/dri"]
        if "all" not in devices:
            flags += (f"--env={name}={value}" for name, value in self.visibility(devices).items())
        if podman:  # SELinux would deny the devices.
            return [*flags, "--security-opt=label=disable", "--group-add=keep-groups"]
        nodes = [*_ROOT.glob("dev/kfd"), *_ROOT.glob("dev/dri/renderD*")]
        return [*flags, *(f"--group-add={gid}" for gid in sorted({n.stat().st_gid for n in nodes}))]

    def lock_rules(self) -> dict[str, LockRule]:
        return {
            "jax-versions": _jax_versions,
            "rocm-major": _rocm_major,
            "one-vendor": _one_vendor,
            "runtime": _runtime,
        }

    def accelerator_for(self, requirements: str) -> str | None:
        if major := re.search(r"\brocm-?(6|7|10)", requirements):
            return f"rocm{major[1]}"
        return "rocm7" if re.search(r"\bjax\[[^\]]*\brocm\b", requirements) else None


VENDOR = Amd()


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _properties(directory: Path) -> dict[str, int]:
    pairs = re.findall(r"(?m)^(\w+) (\d+)$", _read(directory / "properties"))
    return {name: int(value) for name, value in pairs}


def _version_beside(libraries: Path) -> str:
    return _read(libraries / "../.info/version")


def _rocm(environ: Mapping[str, str]) -> Path | None:
    """Find the machine's own ROCm as the loader would."""
    libraries = next(map(Path, VENDOR.driver_path(environ)), _ROOT / _ROCM[1:] / "lib")
    return libraries.resolve().parent if os.path.isdir(libraries) else None


def _gpus(rocm: Path | None) -> list[Device]:
    """List the GPUs in ROCm's order. Each has its UUID, or for want of its own its number."""
    driver = _read(_ROOT / "sys/module/amdgpu/version") or os.uname().release
    if rocm:  # A test may load it, so it belongs in the cache key.
        driver += f" with ROCm {_version_beside(rocm / 'lib') or rocm.name}"
    gpus = []
    nodes = _ROOT.glob("sys/class/kfd/kfd/topology/nodes/[0-9]*")
    for node in sorted(nodes, key=lambda node: int(node.name)):
        facts = _properties(node)
        render = f"renderD{facts.get('drm_render_minor')}"
        if not facts.get("simd_count") or not _is_ours(_ROOT / "dev/dri" / render):
            continue
        major, minor, step = (
            facts.get("gfx_target_version", 0) // n % 100 for n in (10**4, 100, 1)
        )
        name = _read(_ROOT / "sys/class/drm" / render / "device/product_name")
        name = name or f"AMD {facts.get('device_id', 0):04x}"
        # The number of compute units tells a partition from the whole.
        units = facts["simd_count"] // (facts.get("simd_per_cu") or 1)
        model = f"{name} gfx{major}{minor:x}{step:x} with {units} CUs"
        memory = sum(_properties(bank).get("size_in_bytes", 0) for bank in node.glob("mem_banks/*"))
        uuid = f"GPU-{facts['unique_id']:016x}" if facts.get("unique_id") else ""
        gpus.append(Device(Amd.kind, uuid, model, driver, memory / 1e9))
    if gpus and not os.access(kfd := _ROOT / "dev/kfd", os.R_OK | os.W_OK):
        os.close(os.open(kfd, os.O_RDWR))  # Raises the reason. Opening it registers a process.
    uuids = [gpu.id for gpu in gpus]  # Older drivers give a GPU's partitions the same one.
    return [
        gpu if gpu.id and uuids.count(gpu.id) == 1 else replace(gpu, id=str(number))
        for number, gpu in enumerate(gpus)
    ]


def _is_ours(render_node: Path) -> bool:
    """Say whether a container or a cgroup has let this process have a GPU."""
    try:
        os.close(os.open(render_node, os.O_RDWR))
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.EPERM):
            return False
        raise
    return True


def _chosen(gpus: Sequence[Device], setting: str) -> list[Device]:
    """Apply a list of numbers or starts of UUIDs, up to the first unknown or repeated one."""
    chosen: list[Device] = []
    for name in map(str.strip, setting.upper().split(",")):
        named = [
            gpu
            for number, gpu in enumerate(gpus)
            if name == str(number) or (name[4:] and gpu.id.upper().startswith(name))
        ]
        if len(named) != 1 or named[0] in chosen:
            break
        chosen += named
    return chosen


def _jax_versions(lock: ResolvedLock) -> Iterator[Problem]:
    """AMD's plugins come out after JAX's releases, so it is JAX that must give way."""
    for plugin in lock.matching("jax-rocm*-plugin") if "jaxlib" in lock.pins else ():
        if (built := lock.release(plugin.name)) != lock.release("jaxlib"):
            fix = f'Require "jax=={".".join(map(str, built))}"'
            yield Problem(f"{plugin} does not work with {lock.pins['jaxlib']}", fix)


def _rocm_major_of(pin: Package) -> str:
    if match := re.search(r"(?:^jax-|^cupy-|\+)rocm-?(10|\d)", f"{pin.name} {pin.version}"):
        return match[1]
    return pin.version.partition(".")[0] if pin.name == "rocm-sdk-core" else ""


def _rocm_major(lock: ResolvedLock) -> Iterator[Problem]:
    major = lock.stack.accelerator.partition("rocm")[2]
    others = [str(pin) for pin in lock.pins.values() if _rocm_major_of(pin) not in ("", major)]
    if major and others:
        yield Problem(
            f"this is a ROCm {major} stack, but it has {', '.join(others[:3])} for another",
            "Choose builds for one ROCm, with an extra, an older version or `package_indexes`",
        )


def _one_vendor(lock: ResolvedLock) -> Iterator[Problem]:
    """CUDA reads a variable that HIP needs, so it would take GPUs that the test did not lease."""
    accelerator = lock.stack.accelerator
    foreign = []
    if accelerator in Amd.accelerators:
        foreign = lock.matching("jax-cuda*", "nvidia-cuda-runtime*", "cupy-cuda*")
    elif accelerator.startswith("cuda"):
        foreign = list(filter(_rocm_major_of, lock.pins.values()))
    if foreign:
        yield Problem(
            f"this is a {accelerator} stack, but it has {foreign[0]}, for another vendor's GPUs",
            "Give each vendor a stack. If torch brings it, take torch from an index for this "
            "vendor or for the CPU with `package_indexes`",
        )


def _runtime(lock: ResolvedLock) -> Iterator[Problem]:
    if (accelerator := lock.stack.accelerator) in Amd.accelerators:
        torch = lock.pins.get("torch")
        yield from missing_runtimes(
            lock,
            jax_runs=bool(lock.matching("jax-rocm*-plugin")),
            torch_runs=bool(torch and (_rocm_major_of(torch) or torch.source)),
            torch_fix="Take torch from a ROCm index with `package_indexes`",
            jax_fix=f'Require "jax-{accelerator.replace("rocm6", "rocm60")}-plugin"',
        )
