"""Run the tests of one lane from ./gusset matrix, and file the results under its name."""

from __future__ import annotations

import subprocess
from argparse import REMAINDER, ArgumentParser, Namespace
from pathlib import Path

from gusset.errors import GussetError
from gusset.reports import lanes


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("lane", metavar="JSON", help="one entry of the matrix's `include`")
    parser.add_argument("flags", nargs=REMAINDER, metavar="FLAG", help="more flags for ./pants")
    parser.set_defaults(run=_lane)


def _lane(root: Path, options: Namespace) -> int:
    found = lanes.parse(options.lane, "The lane")
    if len(found) != 1 or not found[0].targets:
        raise GussetError("Give one entry of the matrix's `include`, with its targets.")
    (lane,) = found
    flags = [f"--gusset-ci-lane={lane.name}", "--gusset-nightly"]
    # A runner that has lost its devices must not look as if it had little to do.
    flags += ["--gusset-missing-hardware=fail"] * (lane.hardware != "cpu")
    flags += [f"--gusset-cluster={lane.cluster}"] * bool(lane.cluster)
    return subprocess.call([root / "pants", *flags, *options.flags, "test", *lane.targets])
