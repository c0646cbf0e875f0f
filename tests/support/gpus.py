"""An nvidia-smi and a libcuda that answer as their manuals say, for GPUs that are not there."""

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
