"""A scratch copy of the working tree, with its own Pants daemon, in which locks are tried.

Cache keys hold no paths, so it shares every cached result and build with the real checkout.
"""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gusset.errors import GussetError
from gusset.files import Files, sha256_of
from gusset.git import git, lend_history
from gusset.model import codec
from gusset.model.builds import LOCAL_SOURCES
from gusset.model.machine import network_variables
from gusset.model.queries import Batch, UpgradeInputs
from gusset.model.stacks.lock_directories import replace_locks
from gusset.model.tests import results
from gusset.model.tests.results import Outcome
from gusset.pants_program import pants_of
from gusset.quoting import log_tail, printable
from gusset.reaper import reaping
from gusset.store.context import Context
from gusset.store.layout import Store
from gusset.store.network.machine import Machine
from gusset.store.progress import Progress
from gusset.upgrades.repository import Repository
from gusset.upgrades.trials import Journal, Result, Trials

# The time for the daemon to see that its client has gone, and to stop the tests that it started.
_GRACE_SECONDS = 3


@dataclass(frozen=True)
class ScratchCopy:
    directory: Path
    root: Path
    digest: str  # Of the files as they were copied.
    process_group: int  # Pants's clients join it, so that the reaper can end them.
    flags: Sequence[str]  # For every run of tests.

    @property
    def log(self) -> Path:
        """The file with the output of the latest run of Pants."""
        return self.directory / "pants.log"

    def _pants(self, *arguments: str) -> str | None:
        """Run Pants. If it fails, return its last error, to be shown to the user."""
        own = {"PWD": str(self.root)}
        with self.log.open("wb") as log:
            status = subprocess.call(
                [pants_of(self.root), "--no-colors", "--no-dynamic-ui", *arguments],
                cwd=self.root,
                env={**os.environ, **dict(network_variables(os.environ)), **own},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=self.process_group,
            )
        error = self.log.read_text("utf-8", "replace").rpartition("[ERROR] ")[2]
        return log_tail(error) if status else None

    def query(self, specs: Sequence[str]) -> UpgradeInputs:
        file = self.directory / "inputs.json"
        if (failure := self._pants("gusset-survey", f"--output={file}", *specs)) is not None:
            raise GussetError(f"Pants could not read the targets:\n{failure}")
        inputs = codec.loads(UpgradeInputs, file.read_bytes())
        file.unlink()
        return inputs

    def test(
        self, dist: str, locks: Mapping[str, Files], batches: Sequence[Batch], force: bool
    ) -> dict[Batch, Result]:
        """Run tests with these locks, which are by directory."""
        replace_locks(self.root, locks)
        directory, specs = self.root / dist / results.DIRECTORY, self.directory / "specs"
        earlier = set(directory.glob("*.json"))
        specs.write_text("".join(f"{spec}\n" for batch in batches for spec in batch.addresses))
        flags = [f"--spec-files={specs}", "--gusset-missing-hardware=skip", *self.flags]
        failure = self._pants(*flags, "test", "--output=failed", *(["--force"] if force else []))
        written = set(directory.glob("*.json")) - earlier
        runs = (codec.loads(results.Run, path.read_bytes()) for path in written)
        records = [record for run in runs for record in run.tests]

        found = {}
        for batch in batches:
            if own := [record for record in records if record.target in batch.addresses]:
                if all(record.outcome is not Outcome.NO_RESULT or record.detail for record in own):
                    found[batch] = Result.of(own)
            elif records or failure is None:
                found[batch] = Result(Outcome.NOT_RUN, "Left out by the options of this run.")
        cut_off = [batch for batch in batches if batch not in found]
        if cut_off and len(batches) == 1:
            return {cut_off[0]: Result(Outcome.NO_RESULT, failure or "")}
        # One error ends the whole run, and says nothing of the tests that would not have met it.
        half = len(cut_off) // 2
        for part in filter(None, (cut_off[:half], cut_off[half:])):
            found |= self.test(dist, locks, part, force)
        return found


@contextmanager
def scratch_copy(
    repository: Repository, store: Store, flags: Sequence[str]
) -> Iterator[ScratchCopy]:
    """Copy the working tree, and change to a directory that locking may use as its sandbox."""
    with store.scratch() as scratch, reaping(print, own_session=False) as reaper:
        scratch = scratch.resolve()
        reaper.delete(scratch)
        root = lend_history(
            repository.root, os.environ, scratch / "checkout"
        )  # For versions that come from git.
        reaper.stop_pants(root, _GRACE_SECONDS)
        digest = _copy(repository, root)
        (scratch / LOCAL_SOURCES).symlink_to(root)
        try:
            with chdir(scratch):
                yield ScratchCopy(scratch, root, digest, reaper.process_group, flags)
        except GussetError:
            reaper.stop_pants(root, 0)  # Only an interrupt or a crash can leave a test running.
            raise
        reaper.stop_pants(root, 0)


def _copy(repository: Repository, root: Path) -> str:
    """Copy the repository's files to `root`, and return a digest of them."""
    contents = {}
    for name in repository.files():
        source, target = repository.root / name, root / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink():
            points_outside = not source.resolve().is_relative_to(repository.root)
            contents[name] = str(source.resolve() if points_outside else source.readlink())
            target.symlink_to(contents[name])
        elif source.is_file():
            shutil.copy(source, target)
            contents[name] = sha256_of(target)
    git(str(root), os.environ, "add", "--intent-to-add", "--force", ".")
    return codec.digest(contents)


@contextmanager
def trials_in_scratch_copy(
    repository: Repository, command: str, specs: Sequence[str], flags: Sequence[str], restart: bool
) -> Iterator[Trials]:
    """Set up the trials of `bump` or `bisect`.

    Their journal stays until the command discards it, so that any other ending can be resumed.
    """
    progress = Progress(lambda line: print(printable(line), end="", file=sys.stderr, flush=True))
    store = Store.locate(os.environ)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with scratch_copy(repository, store, flags) as copy:
            progress.say(f"Starting Pants in a scratch copy. To watch it: tail -F {copy.log}")
            inputs = copy.query(specs)
            journal = Journal(repository.notes / f"{command}.json", copy.digest, flags)
            if restart:
                journal.discard()
            elif len(journal):
                progress.say(f"Resuming, with {len(journal)} results from an interrupted run.")
            # The relative path of a git source starts from the real checkout.
            machine = replace(inputs.machine, build_root=str(repository.root))
            context = Context(store, Machine(**vars(machine)), progress)
            run_tests = partial(copy.test, inputs.dist)
            yield Trials(context, copy.root, run_tests, inputs.stacks, inputs.batches, journal)
    except KeyboardInterrupt:
        progress.say("Interrupted. The working tree is as it was; the same command resumes.")
        raise
