"""Find the package that broke a test, and its first bad release or commit."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from gusset.cli.upgrading import claimed, declare_flags
from gusset.errors import GussetError
from gusset.files import Files
from gusset.model import codec
from gusset.model.stacks.lock_directories import lock_files
from gusset.model.stacks.stack import Stack
from gusset.quoting import first_few, printable
from gusset.upgrades import pins
from gusset.upgrades.bisecting import Diagnosis, EndpointError, FlakyError, bisect
from gusset.upgrades.culprits import Culprit
from gusset.upgrades.pins import PinKind
from gusset.upgrades.repository import Repository
from gusset.upgrades.scratch import trials_in_scratch_copy


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("target", metavar="TARGET", help="a test's address or file, from the repository's root")
    add("--good", required=True, metavar="REV", help="a commit with whose locks the test passes")
    add(
        "--bad", default="HEAD", metavar="REV", help="one with whose locks it fails (default: HEAD)"
    )
    add("--json", action="store_true", help="print JSON")
    declare_flags(parser, retries=0)
    parser.set_defaults(run=_bisect)


def _bisect(root: Path, options: Namespace) -> int:
    repository = Repository(root)
    with claimed(repository, allow_dirty=options.allow_dirty):
        endpoints = {"--good": options.good, "--bad": options.bad}
        commits = {flag: repository.commit(name, flag) for flag, name in endpoints.items()}
        if len(set(commits.values())) == 1:
            raise GussetError("--good and --bad are the same commit. Choose an earlier --good.")
        # A bare word would be taken for a goal.
        spec = options.target if {"/", ":", "."} & set(options.target) else f"{options.target}:"
        flags = ["--gusset-nightly"]
        with trials_in_scratch_copy(repository, "bisect", [spec], flags, options.restart) as trials:
            if not trials.batches:
                raise GussetError(
                    f"{options.target} is no test. ./pants list :: shows the targets."
                )
            used = pins.with_ancestors(
                [s for batch in trials.batches for s in trials.stacks_of(batch)]
            )
            good, bad = (
                {stack.name: _lock_at(repository, stack, commit, flag) for stack in used}
                for flag, commit in commits.items()
            )
            try:
                diagnosis = bisect(trials, good, bad, options.retries)
            except (EndpointError, FlakyError):
                trials.journal.discard()
                raise
            runs = len(trials.journal)
        if options.json:
            print(codec.dumps({"format": 1, "runs": runs, **asdict(diagnosis)}, indent=2))
        else:
            print(printable("\n".join([*_lines(diagnosis), f"Test runs: {runs}."])))
        trials.journal.discard()
    return 0


def _lock_at(repository: Repository, stack: Stack, commit: str, flag: str) -> Files:
    files = lock_files(repository.directory_at(commit, stack.lock_directory))
    if not pins.platforms(stack, files):
        raise GussetError(
            f"{stack.address} has no lock in {stack.lock_directory} at {flag} ({commit[:12]}). "
            "Choose a commit that has one."
        )
    return pins.marked_fresh(stack, files)


def _lines(diagnosis: Diagnosis) -> Iterator[str]:
    yield f"{diagnosis.test} fails with:"
    yield from (f"    {line}" for line in diagnosis.log.splitlines())
    if len(diagnosis.culprits) > 1:
        yield f"It fails only with these {len(diagnosis.culprits)} together."
    for culprit in diagnosis.culprits:
        yield from _culprit(culprit)


def _culprit(culprit: Culprit) -> Iterator[str]:
    yield f"Culprit: {culprit.name}"
    what = {PinKind.GIT: "commit", PinKind.PACKAGE: "release"}.get(culprit.kind, "version")
    first = "Known" if culprit.untestable else "First"
    yield f"  {first} bad {what}: {culprit.first_bad or '(absent)'} {culprit.subject}".rstrip()
    yield f"  Last good {what}: {culprit.last_good or '(absent)'}"
    if culprit.untestable:
        listed = first_few(culprit.untestable, 20)
        yield f"  These could not be tested, and any may be the first bad one: {listed}"
    if culprit.inseparable:
        yield f"  It could not be tried apart from: {', '.join(culprit.inseparable)}"
