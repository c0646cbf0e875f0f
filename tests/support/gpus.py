"""An nvidia-smi, a libcuda and AMD's equivalents, for GPUs that are not there."""

import random
import shlex
import subprocess
import uuid

from tests.support.tools import require

FIELDS = (
    "index",
    "uuid",
    "name",
    "driver_version",
    "memory.total",
    "compute_cap",
    "mig.mode.current",
)
MODELS = {
    "A100": ("NVIDIA A100-SXM4-40GB", "40960 MiB", "8.0", "Disabled"),
    "H100": ("NVIDIA H100 80GB HBM3", "81559 MiB", "9.0", "Disabled"),
    "V100": ("Tesla V100-SXM2-16GB", "16384 MiB", "7.0", "[N/A]"),
    "L4": ("NVIDIA L4", "23034 MiB", "8.9", "[N/A]"),
}
# It has the GPUs that CUDA_VISIBLE_DEVICES lists, or with LEAKS always those.
DRIVER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static const char *listed(void) { return LEAKS[0] ? LEAKS : getenv("CUDA_VISIBLE_DEVICES"); }
int cuInit(int flags) { return listed()[0] ? 0 : 100; }
int cuDeviceGetCount(int *count) { *count = (strlen(listed()) + 1) / 41; return 0; }
int cuDeviceGet(int *device, int number) { *device = number; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return BUSY; }
int cuDeviceGetUuid_v2(unsigned char *bytes, int device) {
  const char *text = listed() + 41 * device + 4;
  for (int i = 0; i < 16; i++, text += 2) sscanf(text += *text == '-', "%2hhx", bytes + i);
  return 0;
}
"""


def driver_library(directory, leaks="", busy=0):
    flags = ["-shared", "-fPIC", f'-DLEAKS="{leaks}"', f"-DBUSY={busy}", "-xc", "-"]
    command = [require("gcc"), *flags, "-o", directory / "libcuda.so.1"]
    subprocess.run(command, input=DRIVER, text=True, check=True)


def gpus(*models, driver="580.65.06"):
    """Each has a new UUID. Change a field, or add `instances` as {UUID: MIG profile}."""
    return [
        dict(zip(FIELDS, (str(i), f"GPU-{uuid.uuid4()}", MODELS[m][0], driver, *MODELS[m][1:])))
        for i, m in enumerate(models)
    ]


def nvidia_smi(cards, *, unknown=()):
    """The body of a shell script. It counts its calls in a file beside it."""
    listing = []
    for card in cards:
        listing.append(f"GPU {card['index']}: {card['name']} (UUID: {card['uuid']})")
        for number, (name, profile) in enumerate(card.get("instances", {}).items()):
            listing.append(f"  MIG {profile:<11} Device {number:>2}: (UUID: {name})")
    header = {**{field: field for field in FIELDS}, "memory.total": "memory.total [MiB]"}
    known = [field for field in FIELDS if field not in unknown]
    rows = []
    for row in (header, *cards):
        cells = " ".join(f"{field}) cell={shlex.quote(row[field])} ;;" for field in known)
        rows.append(
            f'line=; for field in $fields; do case $field in {cells} esac; line="$line, $cell"; '
            'done; echo "${line#, }"'
        )
    refusal = 'echo "Field \\"$field\\" is not a valid field to query."; exit 2'
    return "\n".join(
        [
            'echo "$*" >>"$0.calls"',
            f"""if [ "$*" = -L ]; then printf '%s\\n' {shlex.join(listing)}; exit; fi""",
            '[ "$2" = --format=csv ] || exit 2',
            "IFS=,; fields=${1#--query-gpu=}",
            "for field in $fields; do",
            f"case $field in {'|'.join(known)}) ;; *) {refusal} ;; esac; done",
            *rows,
        ]
    )


AMD_MODELS = {  # The product's name, gfx_target_version, compute units and GiB.
    "MI300X": ("AMD Instinct MI300X", 90402, 304, 192),
    "MI210": ("", 90010, 104, 64),
    "Raphael": ("", 100306, 2, 2),
}
# It has the GPUs that ROCR_VISIBLE_DEVICES lists, unless the variable that HIP reads is empty.
HIP = r"""
#include <stdlib.h>
#include <string.h>
int hipGetDeviceCount(int *count) {
  const char *own = getenv("HIP_VISIBLE_DEVICES") ?: getenv("CUDA_VISIBLE_DEVICES");
  *count = own && !own[0] ? 0 : (strlen(getenv("ROCR_VISIBLE_DEVICES")) + 1) / 21;
  return *count ? 0 : 100;
}
int hipDeviceGetUuid(char *bytes, int device) {
  return !memcpy(bytes, getenv("ROCR_VISIBLE_DEVICES") + 21 * device + 4, 16);
}
int hipSetDevice(int device) { return 0; }
int hipFree(void *memory) { return 0; }
"""


def amd_machine(root, *models, unique_ids=None):
    """Write what the kernel shows of a CPU and some GPUs. Returns their UUIDs."""
    unique_ids = unique_ids or [random.getrandbits(64) for _ in models]
    nodes = "sys/class/kfd/kfd/topology/nodes"
    files = {"dev/kfd": "", f"{nodes}/0/properties": "cpu_cores_count 8\nsimd_count 0\n"}
    files["sys/module/amdgpu/version"] = "6.16.6\n"
    for number, (model, unique_id) in enumerate(zip(models, unique_ids), 1):
        name, target, units, gibibytes = AMD_MODELS[model]
        facts = {"simd_count": 4 * units, "simd_per_cu": 4, "gfx_target_version": target}
        facts |= {"device_id": 0x740F, "drm_render_minor": 127 + number, "unique_id": unique_id}
        files |= {
            f"{nodes}/{number}/properties": "".join(f"{k} {v}\n" for k, v in facts.items()),
            f"{nodes}/{number}/mem_banks/0/properties": f"size_in_bytes {gibibytes << 30}\n",
            f"sys/class/drm/renderD{127 + number}/device/product_name": f"{name}\n",
            f"dev/dri/renderD{127 + number}": "",
        }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return [f"GPU-{unique_id:016x}" for unique_id in unique_ids]


def install_rocm(directory, version="7.2.0"):
    """Its HIP needs its HSA, which needs a libdrm from elsewhere on the machine."""
    system, own = directory.parent / "system", directory / "lib"
    for path in (system, own, directory / ".info"):
        path.mkdir(parents=True, exist_ok=True)
    (directory / ".info/version").write_text(f"{version}\n")
    for path, code, flags in (
        (system / "libdrm_amdgpu.so.1", "", []),
        (own / "libhsa-runtime64.so.1", "", ["-l:libdrm_amdgpu.so.1", f"-Wl,-rpath,{system}"]),
        (own / "libamdhip64.so.7", HIP, ["-l:libhsa-runtime64.so.1", "-Wl,-rpath,$ORIGIN"]),
    ):
        command = [require("gcc"), "-shared", "-fPIC", "-xc", "-", "-o", path, "-Wl,--no-as-needed"]
        command += [f"-L{system}", f"-L{own}", *flags]
        subprocess.run(command, input=code, text=True, check=True)
