"""Programs for workloads, and what every launcher must do with them."""

import json
import re
import uuid
from contextlib import suppress
from pathlib import Path

AWKWARD = [
    "a b",
    "it's",
    '"',
    "$(touch x) $HOME $$ $(GUSSET_RUN) `y`",
    "two\nlines\\",
    "",
    "%j {a} ${rank} é",
]
SECRET = f"hf_{uuid.uuid4().hex}"

# Each rank records what it was given, and logs a loss.
PROBE = """
import json, os, shutil, sys
record = dict(os.environ, argv=sys.argv[1:], shm=shutil.disk_usage("/dev/shm").total)
with open(os.environ["GUSSET_OUTPUT"] + "/record.json", "w") as file:
    json.dump(record, file)
print("I am rank", os.environ["RANK"], "with", os.environ.get("TOKEN"), "EXIT_CODE=0")
for step in (1, 2):
    print(json.dumps({"step": step, "loss": 1 / step}), file=sys.stderr)
"""
# The last rank does as it is told, and the others wait for ever.
ONE_MISBEHAVES = """
import os, subprocess, sys, time
print("started", os.environ["RANK"], "EXIT_CODE=0")
subprocess.Popen(["sleep", "987"], start_new_session=True)
if int(os.environ["RANK"]) + 1 == int(os.environ["WORLD_SIZE"]):
    time.sleep(1)
    exec(sys.argv[1])
time.sleep(600)
"""


def python(program, *arguments):
    return ["python", "-c", f"{program}# {uuid.uuid4()}", *arguments]


def probe_row(**fields):
    return {
        "command": python(PROBE, *AWKWARD),
        "args": ["{ici_fsdp}x{dcn_data}", "{rank}", "{{rank}}{{data}}"],
        "env": {"AWKWARD": AWKWARD[3], "DUMP": "{output}/dump"},
        "secrets": ["TOKEN"],
        "nodes": 2,
        "devices": 2,
        "process_per_device": True,
        "mesh": {"fsdp": 2},
        "steps": 2,
        "metrics": {"loss": {"better": "lower", "falls": True}},
        "artifacts": {"record.json": 4},
        **fields,
    }


def directory_of(repo, row):
    return repo.root / f"dist/workloads/toy.w@{row}"


def check_probe(directory):
    """Returns the ranks' records."""
    records = [json.loads((directory / f"rank-{r}/record.json").read_text()) for r in range(4)]
    for rank, record in enumerate(records):
        assert record["argv"] == [*AWKWARD, "2x2", str(rank), "{rank}{data}"]
        assert (record["AWKWARD"], record["DUMP"]) == (
            AWKWARD[3],
            f"{record['GUSSET_OUTPUT']}/dump",
        )
        names = (
            "RANK",
            "NODE_RANK",
            "LOCAL_RANK",
            "WORLD_SIZE",
            "NNODES",
            "GPUS_PER_NODE",
            "TOKEN",
        )
        assert [record[name] for name in names] == [
            *map(str, (rank, rank // 2, rank % 2, 4, 2, 2)),
            "***",
        ]
        assert record["JAX_COORDINATOR_ADDRESS"] == records[0]["JAX_COORDINATOR_ADDRESS"]
        assert f"I am rank {rank} with *** " in (directory / f"rank-{rank}.log").read_text()
    assert not [
        path for path in directory.rglob("*") if path.is_file() and SECRET in path.read_text()
    ]
    return records


def sleepers(run):
    """The processes of a run that still live, in any namespace."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            found += [path] * (f"GUSSET_RUN={run}\0".encode() in path.read_bytes())
    return found


def run_name(output):
    return re.search(r"gusset-w-[a-z0-9-]+", output)[0]
