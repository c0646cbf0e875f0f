"""What `bump` and `bisect` both set up before their first trial, and clear away after."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gusset.errors import GussetError
from gusset.quoting import printable
from gusset.store.fetch import Fetcher
from gusset.store.layout import Store
from gusset.store.progress import Progress
from gusset.upgrades import landing
from gusset.upgrades.repository import Repository
from gusset.upgrades.survey import Survey
from gusset.upgrades.trials import Journal, Trials
from gusset.upgrades.workspace import workspace


@dataclass(frozen=True)
class Sitting:
    checkout: Path  # The scratch copy.
    survey: Survey
    fetcher: Fetcher
    trials: Trials


@contextmanager
def claimed(repository: Repository, *, allow_dirty: bool) -> Iterator[int]:
    with repository.claimed() as claim:
        if landing.complete(repository.root, repository.notes):
            raise GussetError(
                "An earlier bump was cut off while it wrote its locks. They are all written now.\n"
                "Commit them or restore them with git checkout, then run this again."
            )
        if not allow_dirty:
            repository.require_clean()
        yield claim


@contextmanager
def sitting(
    repository: Repository, command: str, specs: Sequence[str], flags: Sequence[str], restart: bool
) -> Iterator[Sitting]:
    """The journal stays until the command discards it, so that any other end can be resumed."""
    progress = Progress(lambda line: print(printable(line), end="", file=sys.stderr, flush=True))
    store = Store.locate(os.environ)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with workspace(repository, store, flags) as scratch:
            progress.say(f"Starting Pants in a scratch copy. To watch it: tail -F {scratch.log}")
            survey = scratch.survey(specs)
            journal = Journal(repository.notes / f"{command}.json", scratch.digest, flags)
            if restart:
                journal.discard()
            elif len(journal):
                progress.say(f"Resuming, with {len(journal)} results from an interrupted run.")
            fetcher = Fetcher(store, survey.machine, progress)
            yield Sitting(
                scratch.root, survey, fetcher, Trials(scratch.test, survey.stacks, journal)
            )
    except KeyboardInterrupt:
        progress.say("Interrupted. The working tree is as it was; the same command resumes.")
        raise


def leave(status: int) -> int:
    """py-rattler's threads can crash an interpreter that shuts down in order."""
    if "rattler" in sys.modules:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    return status
