"""Runs each part in a scratch copy of the repository, and prints its figures as Markdown."""

from __future__ import annotations

import argparse
import os

import adoption
import against_pytest
import against_release
import cluster_tests
import devices
import editing
import everyday
import locking
import many_nodes
import native
import new_runner
import projects
import remote_cache
import sandbox
import scale
import set_up
import shipping
import start
import workloads
from harness import checkout

PARTS = {
    "start": start.measure,
    "set-up": set_up.measure,
    "everyday": everyday.measure,
    "pytest-optax": against_pytest.measure_optax,
    "pytest-flax": against_pytest.measure_flax,
    "pytest-small": against_pytest.measure_small,
    "adoption": adoption.measure,
    "adoption-optax": adoption.measure_optax,
    "projects": projects.measure,
    "native": native.measure,
    "editing": editing.measure,
    "sandbox": sandbox.measure,
    "locking": locking.measure,
    "shipping": shipping.measure,
    "new-runner": new_runner.measure,
    "peers": shipping.compare,
    "scale": scale.measure,
    "release": against_release.measure,
    "release-scale": against_release.measure_at_scale,
    "devices": devices.measure,
    "cache": remote_cache.measure,
    "workloads": workloads.measure,
    "cluster-tests": cluster_tests.measure,
    "four-nodes": many_nodes.four_nodes,
    "64-nodes": many_nodes.simulation,
}
# `peers` does all that `shipping` does.
DEFAULT = [name for name in PARTS if name != "shipping"]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="benchmarks/run",
        description=__doc__,
        epilog="\n".join(f"{name:15} {part.__doc__}" for name, part in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", choices=PARTS, help="default: all")
    for name in parser.parse_args().parts or DEFAULT:
        print(f"\n| {name} (load {os.getloadavg()[0]:.1f}) | Measured | Target |\n|---|---|---|")
        with checkout() as copy:
            PARTS[name](copy)


if __name__ == "__main__":
    main()
