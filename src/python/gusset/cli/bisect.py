"""Find the package that broke a test, and its first bad release or commit."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from gusset import codec
from gusset.cli import trial_flags
from gusset.errors import GussetError
from gusset.quoting import printable
from gusset.stacks.lock_directories import Files
from gusset.stacks.spec import Stack
from gusset.upgrades import pins
from gusset.upgrades.bisecting import Finding, bisect
from gusset.upgrades.culprits import Culprit
from gusset.upgrades.ends import EndError, FlakyError
from gusset.upgrades.pins import GIT, PACKAGE
from gusset.upgrades.repository import Repository
from gusset.upgrades.sitting import claimed, leave, sitting
from gusset.upgrades.stamping import stamped


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("target", metavar="TARGET", help="a test's address or file, from the repository's root")
    add("--good", required=True, metavar="REV", help="a commit with whose locks the test passes")
    add(
        "--bad", default="HEAD", metavar="REV", help="one with whose locks it fails (default: HEAD)"
    )
    add("--json", action="store_true", help="print JSON")
    trial_flags.declare(parser, retries=0)
    parser.set_defaults(run=_bisect)


def _bisect(root: Path, options: Namespace) -> int:
    repository = Repository(root)
    with claimed(repository, allow_dirty=options.allow_dirty):
        ends = {"--good": options.good, "--bad": options.bad}
        commits = {flag: repository.commit(revision, flag) for flag, revision in ends.items()}
        if len(set(commits.values())) == 1:
            raise GussetError("--good and --bad are the same commit. Choose an earlier --good.")
        # A bare word would be taken for a goal.
        spec = options.target if {"/", ":", "."} & set(options.target) else f"{options.target}:"
        with sitting(repository, "bisect", [spec], ["--gusset-nightly"], options.restart) as work:
            suites, trials = work.survey.suites, work.trials
            if not suites:
                raise GussetError(
                    f"{options.target} is no test. ./pants list :: shows the targets."
                )
            used = {
                s for suite in suites for n in suite.stacks for s in pins.lineage(trials.stacks[n])
            }
            good, bad = (
                {stack.name: _lock_at(repository, stack, commit, flag) for stack in used}
                for flag, commit in commits.items()
            )
            try:
                finding = bisect(work.fetcher, trials, suites, good, bad, options.retries)
            except (EndError, FlakyError):
                trials.journal.discard()
                raise
            runs = len(trials.journal)
        if options.json:
            print(codec.dumps({"format": 1, "runs": runs, **asdict(finding)}, indent=2))
        else:
            print(printable("\n".join([*_lines(finding), f"Test runs: {runs}."])))
        trials.journal.discard()
    return leave(0)


def _lock_at(repository: Repository, stack: Stack, commit: str, flag: str) -> Files:
    files = repository.directory_at(commit, stack.lock_directory)
    if not pins.platforms(stack, files):
        raise GussetError(
            f"{stack.address} has no lock in {stack.lock_directory} at {flag} ({commit[:12]}). "
            "Choose a commit that has one."
        )
    return stamped(stack, files)


def _lines(finding: Finding) -> Iterator[str]:
    yield f"{finding.test} fails with:"
    yield from (f"    {line}" for line in finding.log.splitlines())
    if finding.culprits[1:]:
        yield f"It fails only with these {len(finding.culprits)} together."
    for culprit in finding.culprits:
        yield from _culprit(culprit)


def _culprit(culprit: Culprit) -> Iterator[str]:
    yield f"Culprit: {culprit.name}"
    what = {GIT: "commit", PACKAGE: "release"}.get(culprit.kind, "version")
    first = "Known" if culprit.untestable else "First"
    yield f"  {first} bad {what}: {culprit.first_bad or '(absent)'} {culprit.subject}".rstrip()
    yield f"  Last good {what}: {culprit.last_good or '(absent)'}"
    if culprit.untestable:
        listed = ", ".join(culprit.untestable[:20])
        more = f" and {len(culprit.untestable) - 20} more" if culprit.untestable[20:] else ""
        yield f"  These could not be tested, and any may be the first bad one: {listed}{more}"
    if culprit.inseparable:
        yield f"  It could not be tried apart from: {', '.join(culprit.inseparable)}"
