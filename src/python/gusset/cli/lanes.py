"""`./gusset matrix` and `./gusset lane`."""

import json
import subprocess
import sys
from argparse import REMAINDER, ArgumentParser, Namespace
from pathlib import Path

from gusset.cli.dist import dist_directory
from gusset.errors import GussetError
from gusset.model import codec
from gusset.model.queries import MatrixInputs
from gusset.model.tests import timings
from gusset.pants_program import pants_of
from gusset.reports import lanes
from gusset.vendors.cpu import CPU
from gusset.vendors.registry import KINDS


def declare_matrix(parser: ArgumentParser) -> None:
    """Print the CI lanes that some tests need, as a GitHub matrix: runner labels and targets."""
    add = parser.add_argument
    add("targets", nargs="*", metavar="TARGET", help="as for ./pants test (all of them)")
    add("--changed-since", default="", metavar="REV", help="only what changes since REV affect")
    add("--tag", action="append", default=[], help="as for ./pants, such as gpu or --tag=-tpu")
    add("--nightly", action="store_true", help="also the tests tagged nightly")
    add("--with-image", action="store_true", help="only tests that have an `image`")
    add("--declared-runners", action="store_true", help="assume no GPU or TPU runner by default")
    parser.set_defaults(run=_matrix)


def _matrix(root: Path, options: Namespace) -> int:
    flags = [f"--tag={tag}" for tag in options.tag]
    if options.changed_since and options.targets:
        raise GussetError("Give either targets or --changed-since, not both.")
    specs = options.targets or ["::"]
    if options.changed_since:
        specs = []
        flags += [f"--changed-since={options.changed_since}", "--changed-dependents=transitive"]
    done = subprocess.run([pants_of(root), *flags, "gusset-tests", *specs], stdout=subprocess.PIPE)
    if done.returncode:
        raise GussetError("Pants could not list the tests, and says why above.")
    inputs = codec.loads(MatrixInputs, done.stdout)

    wanted = (tags.lstrip("+") for tags in options.tag if not tags.startswith("-"))
    asked = {name for tags in wanted for name in tags.split(",")}
    with_nightly = options.nightly or "nightly" in asked
    tests = [test for test in inputs.tests if with_nightly or not test.nightly]
    tests = [test for test in tests if test.has_image or not options.with_image]
    if not (tests or options.changed_since):
        raise GussetError(
            "That selects no test, so a run would pass without testing anything. Check the "
            "targets, --tag and --with-image; tests tagged nightly need --nightly."
        )
    runners = lanes.parse_runners(json.loads(inputs.runners))
    if options.declared_runners and not inputs.runners_are_declared:
        runners = [runner for runner in runners if runner.hardware == CPU.kind]
    elif not inputs.runners_are_declared:
        others = sorted(KINDS.keys() - {runner.hardware for runner in runners})
        runners += (lanes.Runner(kind, ("self-hosted", kind), kind) for kind in others)
    known = timings.read(dist_directory(root))
    needed, unsuited = lanes.divide(tests, runners, inputs.shard_size, inputs.max_shards, known)
    for test in unsuited:
        print(f"No runner in [gusset-ci].runners suits {test.target}: not run.", file=sys.stderr)
    for lane in needed:
        print(f"{lane.name}: {len(lane.targets)} on {', '.join(lane.runner)}", file=sys.stderr)
    print(lanes.render(needed))
    return 0


def declare_lane(parser: ArgumentParser) -> None:
    """Run the tests of one lane from ./gusset matrix, and file the results under its name."""
    parser.add_argument("lane", metavar="JSON", help="one entry of the matrix's `include`")
    parser.add_argument("flags", nargs=REMAINDER, metavar="FLAG", help="more flags for ./pants")
    parser.set_defaults(run=_lane)


def _lane(root: Path, options: Namespace) -> int:
    found = lanes.parse(options.lane, "The lane")
    if len(found) != 1 or not found[0].targets:
        raise GussetError("Give one entry of the matrix's `include`, with its targets.")
    (lane,) = found
    flags = [f"--gusset-ci-lane={lane.name}", "--gusset-nightly"]
    if lane.hardware != CPU.kind:  # A runner that has lost its devices must not look merely idle.
        flags.append("--gusset-missing-hardware=fail")
    if lane.cluster:
        flags.append(f"--gusset-cluster={lane.cluster}")
    return subprocess.call([pants_of(root), *flags, *options.flags, "test", *lane.targets])
