"""Print the CI lanes that some tests need, as a GitHub matrix: runner labels and targets."""

from __future__ import annotations

import json
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from gusset import codec
from gusset.errors import GussetError
from gusset.reports import lanes

_DOCUMENTS = (".md", ".rst", ".png", ".svg")
_PYTEST_SETTINGS = (
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
    *("pyproject.toml", "tox.ini", "setup.cfg"),
)


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("targets", nargs="*", metavar="TARGET", help="as for ./pants test (all of them)")
    add("--changed-since", default="", metavar="REV", help="only what changes since REV affect")
    add("--tag", action="append", default=[], help="as for ./pants, such as gpu or --tag=-tpu")
    add("--nightly", action="store_true", help="also the tests tagged nightly")
    add("--with-image", action="store_true", help="only tests that have an `image`")
    parser.set_defaults(run=_matrix)


def _matrix(root: Path, options: Namespace) -> int:
    flags = [f"--tag={tag}" for tag in options.tag]
    if options.changed_since and options.targets:
        raise GussetError("Give either targets or --changed-since, not both.")
    if options.changed_since:
        base = _merge_base(root, options.changed_since)
        found = _ask(root, [*flags, f"--changed-since={base}"], [])
        if changed := _changed(root, base, found["global_inputs"]):
            print(f"{changed[0]} changed, so every test is selected.", file=sys.stderr)
            found = _ask(root, flags, ["::"])
    else:
        found = _ask(root, flags, options.targets or ["::"])

    asked = {
        name for tags in options.tag if tags[:1] != "-" for name in tags.lstrip("+").split(",")
    }
    tests = [codec.decode(lanes.Candidate, each) for each in found["tests"]]
    tests = [each for each in tests if not each.nightly or options.nightly or "nightly" in asked]
    tests = [each for each in tests if each.has_image or not options.with_image]
    if not (tests or options.changed_since):
        raise GussetError(
            "That selects no test, so a run would pass without testing anything. Check the "
            "targets, --tag and --with-image; tests tagged nightly need --nightly."
        )
    runners = lanes.parse_runners(dict(found["runners"]))
    needed, unsuited = lanes.divide(tests, runners, found["shard_size"], found["max_shards"])
    for test in unsuited:
        print(f"No runner in [gusset-ci].runners suits {test.target}: not run.", file=sys.stderr)
    for lane in needed:
        print(f"{lane.name}: {len(lane.targets)} on {', '.join(lane.runner)}", file=sys.stderr)
    print(lanes.render(needed))
    return 0


def _ask(root: Path, flags: list[str], specs: list[str]) -> Any:
    done = subprocess.run([root / "pants", *flags, "gusset-tests", *specs], stdout=subprocess.PIPE)
    if done.returncode:
        raise GussetError("Pants could not list the tests, and says why above.")
    return json.loads(done.stdout)


def _git(root: Path, *arguments: str) -> str:
    try:
        done = subprocess.run(["git", *arguments], cwd=root, capture_output=True, errors="replace")
    except FileNotFoundError:
        raise GussetError("--changed-since needs git on PATH. Install it.") from None
    if done.returncode:
        raise GussetError(f"git {arguments[0]} failed: {done.stderr.strip()}")
    return done.stdout


def _merge_base(root: Path, revision: str) -> str:
    try:
        return _git(root, "merge-base", "--end-of-options", revision, "HEAD").strip()
    except GussetError as error:
        raise GussetError(
            f"--changed-since: {revision!r} is no commit that shares history with HEAD ({error}).\n"
            "In a shallow clone, fetch the history first: `fetch-depth: 0` for actions/checkout."
        ) from None


def _changed(root: Path, base: str, pathspecs: list[str]) -> list[str]:
    """The changed files whose effects Pants's graph does not show."""

    def diff(*arguments: str) -> list[str]:
        flags = ("--name-only", "--relative", "--no-renames", "-z")
        return list(filter(None, _git(root, "diff", *flags, base, *arguments).split("\0")))

    # What imported a deleted file no longer depends on it.
    deleted = [name for name in diff("--diff-filter=D") if not name.endswith(_DOCUMENTS)]
    builds = diff("--diff-filter=d", "--", ":(glob)**/BUILD*")
    with_defaults = [name for name in builds if b"__defaults__" in (root / name).read_bytes()]
    dropped_defaults = diff("-S__defaults__", "--", ":(glob)**/BUILD*")
    settings = diff("--", *pathspecs, *(f":(glob)**/{name}" for name in _PYTEST_SETTINGS))
    return [*settings, *deleted, *with_defaults, *dropped_defaults]
