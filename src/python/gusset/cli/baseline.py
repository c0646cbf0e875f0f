"""Make or update workloads' baselines from several runs on one kind of hardware."""

import subprocess
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path

from gusset.cli.dist import dist_directory
from gusset.errors import GussetError
from gusset.files import contained, decode_text, write_atomically
from gusset.model.tests.results import DIRECTORY, Outcome
from gusset.model.workloads.checks import check_baseline_size
from gusset.model.workloads.workload import RESULT
from gusset.pants_program import pants_of
from gusset.reports import inputs
from gusset.workloads import results
from gusset.workloads.judging import baselines
from gusset.workloads.results import Result


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("targets", nargs="*", metavar="TARGET", help="workloads to run, as for ./pants test")
    add("--runs", type=int, default=5, help="how many times to run each (%(default)s)")
    add("--cluster", default="", help="where to run them, as for --gusset-cluster")
    add(
        "--from",
        dest="files",
        nargs="+",
        type=Path,
        default=[],
        metavar="FILE",
        help=f"use the {RESULT} files of earlier runs, such as CI's, instead",
    )
    parser.set_defaults(run=_baseline)


def _baseline(root: Path, options: Namespace) -> int:
    if bool(options.targets) == bool(options.files):
        raise GussetError(f"Give either targets to run, or --from and their {RESULT} files.")
    if options.files and options.cluster:
        raise GussetError("--from runs nothing, so --cluster has no effect. Remove one.")
    if options.runs < baselines.LEAST_RUNS:
        raise GussetError(f"Bounds need at least {baselines.LEAST_RUNS} runs. Raise --runs.")
    found = map(results.read, options.files) if options.files else _run(root, options)
    groups: dict[tuple[str, str], dict[str, Result]] = {}
    for result in map(_checked, found):
        groups.setdefault((result.baseline_file, result.hardware), {})[result.run] = result

    files: dict[Path, list[baselines.Baseline]] = {}
    for (name, hardware), runs in sorted(groups.items()):
        path = root / contained(name, RESULT)
        if path not in files:
            check_baseline_size(name, path.stat().st_size if path.exists() else 0)
            files[path] = baselines.parse(
                name, decode_text(path.read_bytes(), name) if path.exists() else ""
            )
        new = list(_measure(list(runs.values())))
        files[path] = [entry for entry in files[path] if entry.hardware != hardware] + new
        print(f"{name}, for {hardware}, from {len(runs)} runs:")
        for entry in new:
            bounds = f"from {entry.low:g} to {entry.high:g}"
            print(f"  {entry.metric}: {entry.mean:g} {entry.unit} ({bounds})")
    write_atomically({path: baselines.render(entries).encode() for path, entries in files.items()})
    return 0


def _run(root: Path, options: Namespace) -> Iterator[Result]:
    """Run the workloads. Pants's exit code is ignored, as a run that leaves its baseline fails."""
    command = [
        pants_of(root),
        "--gusset-nightly",
        "--filter-target-type=workload_test,workload_row",
        "--gusset-missing-hardware=fail",
    ]
    if options.cluster:
        command.append(f"--gusset-cluster={options.cluster}")
    dist = dist_directory(root)
    for number in range(options.runs):
        print(f"Run {number + 1} of {options.runs}", flush=True)
        before = _outputs(dist)
        done = subprocess.run(
            [*command, "test", "--force", *options.targets], capture_output=True, errors="replace"
        )
        written = sorted(path for path, _ in _outputs(dist) - before)
        new = [path for path in written if path.name == RESULT]
        runs = inputs.read(path for path in written if path.name != RESULT).runs
        due = [test for run in runs for test in run.tests if test.outcome is not Outcome.NOT_RUN]
        if not new or len(new) < len(due):
            raise GussetError(f"Not every workload ran, so no baseline was changed:\n{done.stderr}")
        yield from map(results.read, new)


def _outputs(dist: Path) -> set[tuple[Path, int]]:
    """List the results of workloads and of runs of Pants, with the times of their writing."""
    paths = (*dist.glob(f"workloads/*/{RESULT}"), *dist.glob(f"{DIRECTORY}/*.json"))
    return {(path, path.stat().st_mtime_ns) for path in paths}


def _checked(result: Result) -> Result:
    if result.problems:
        raise GussetError(
            f"{result.target} failed, so no baseline was changed: {' '.join(result.problems)}"
        )
    if not any(metric.check for metric in result.metrics):
        raise GussetError(
            f'{result.target} has no metric with a baseline. Add "baseline": "bounds" or "curve".'
        )
    return result


def _measure(runs: list[Result]) -> Iterable[baselines.Baseline]:
    first = runs[0]
    if len(runs) < baselines.LEAST_RUNS:
        raise GussetError(
            f"Bounds need {baselines.LEAST_RUNS} different runs of {first.target} on "
            f"{first.hardware}."
        )
    for metric in (candidate for candidate in first.metrics if candidate.check):
        same = [
            m for run in runs for m in run.metrics if (m.name, m.unit) == (metric.name, metric.unit)
        ]
        if len(same) != len(runs):
            raise GussetError(f"Not all runs of {first.target} have {metric.name} in one unit.")
        curves = [
            dict(list(zip(m.steps, m.values))[m.warmup :]) for m in same if metric.check == "curve"
        ]
        yield baselines.measure(
            first.hardware, metric.name, metric.unit, [m.value for m in same], curves
        )
