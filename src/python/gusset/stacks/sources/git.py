"""Git, with the user's credentials and none of their settings that would change a checkout."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gusset import urls
from gusset.errors import DamagedFile, GussetError, choices
from gusset.git import GitError
from gusset.model import codec
from gusset.store.context import Context

_SETTINGS = (
    "core.autocrlf=false",
    "core.eol=lf",
    "core.hooksPath=/dev/null",
    "core.excludesFile=/dev/null",
    "apply.whitespace=nowarn",
    "commit.gpgSign=false",
    "gc.auto=0",
)
# Patches become commits, and a version may be made from the last commit's hash.
_PERSON = {"NAME": "Gusset", "EMAIL": "gusset@invalid", "DATE": "2000-01-01T00:00:00Z"}
_VARIABLES = {
    **{f"GIT_{role}_{key}": _PERSON[key] for role in ("AUTHOR", "COMMITTER") for key in _PERSON},
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_LFS_SKIP_SMUDGE": "1",
    "LC_ALL": "C",
}
# How git says that a repository's own files are wrong.
_DAMAGE = re.compile(
    r"corrupt|inflate|is empty|bad (object|config|tree)|unable to read|not a git repository"
    r"|pack ?file|did not send all necessary objects"
)


@dataclass(frozen=True)
class Git:
    context: Context
    directory: Path

    def __call__(self, *arguments: str, stdin: bytes = b"") -> str:
        return self.output(*arguments, stdin=stdin).decode(errors="surrogateescape").strip()

    def output(self, *arguments: str, stdin: bytes = b"") -> bytes:
        environ = self.context.machine.client_environ()
        program = shutil.which("git", path=environ.get("PATH"))
        if not program:
            raise GussetError("Git sources need git, which is not on PATH. Install it.")
        if "SSL_CERT_FILE" in environ:
            environ.setdefault("GIT_SSL_CAINFO", environ["SSL_CERT_FILE"])
        result = subprocess.run(
            [program, *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments],
            cwd=self.directory,
            env={**environ, **_VARIABLES},
            input=stdin,
            capture_output=True,
        )
        if result.returncode:
            raise GitError(urls.redact(result.stderr.decode(errors="replace").strip()))
        return result.stdout

    def succeeds(self, *arguments: str, stdin: bytes = b"") -> bool:
        try:
            self.output(*arguments, stdin=stdin)
        except GitError:
            return False
        return True


@dataclass(frozen=True)
class Mirror:
    """The store's copy of a repository's history, which grows by what is fetched."""

    context: Context
    name: str
    url: str

    @property
    def git(self) -> Git:
        def make(path: Path) -> None:
            path.mkdir()
            Git(self.context, path)("init", "--quiet", "--bare")

        store = self.context.store
        return Git(self.context, store.ensure("git", codec.digest(self.url), make, sealed=False))

    @contextmanager
    def checking_for_damage(self) -> Iterator[None]:
        """Report a git error as damage if the mirror fails fsck. The store cannot check it."""
        try:
            yield
        except GitError as error:
            if _DAMAGE.search(str(error)) and not self.git.succeeds("--git-dir=.", "fsck"):
                raise DamagedFile(self.git.directory, f"git_source {self.name}: {error}") from None
            raise

    @property
    def location(self) -> str:
        return self.context.machine.git_location(self.url)

    def follow(self, ref: str, fork: str = "") -> str:
        """Fetch a branch, tag, commit or other ref, from here or a fork, and return its commit."""
        location = self.context.machine.git_location(fork) if fork else self.location
        if len(ref) == 40 and (commit := self._commit(ref)):
            return commit
        self.context.progress.say(f"Fetching {ref} of the git source {self.name}")
        local = f"refs/gusset/{codec.digest(location, ref)}"
        try:
            self._fetch(location, f"+{ref}:{local}", tags=not fork)
            return self._commit(local)
        except GitError as error:
            heads = self._heads(location, error)
        if re.fullmatch(r"[0-9a-f]{7,40}", ref):
            # The hash is abbreviated, or the server gives out only what a branch reaches.
            self._fetch(location, f"+refs/heads/*:{local}-all/*", tags=not fork)
            if commit := self._commit(ref):
                return commit
            fix = "If a force-push dropped that commit, run ./pants generate-lockfiles."
        else:
            fix = f"Correct `ref` or `patches`. {choices(ref, heads[:30])}"
        raise GussetError(
            f"git_source {self.name}: the {'fork' if fork else 'repository'} at "
            f"{urls.redact(fork or self.url)} has no ref {ref!r}. {fix}"
        )

    def _commit(self, ref: str) -> str:
        try:
            return self.git("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")
        except GitError:
            return ""

    def _fetch(self, location: str, refspec: str, *, tags: bool) -> None:
        git = self.git
        with (
            self.context.store.locked(f"fetch-{codec.digest(self.url)}"),
            self.checking_for_damage(),
        ):
            for stale in git.directory.glob("**/*.lock"):  # Left by a fetch that was killed.
                stale.unlink()
            options = ("--quiet", "--force", "--no-write-fetch-head", "--no-recurse-submodules")
            git("fetch", *options, *([] if tags else ["--no-tags"]), "--", location, refspec)

    def _heads(self, location: str, failure: GitError) -> list[str]:
        """List the remote's branches. If that fails too, blame the remote and not the ref."""
        try:
            listing = self.git("ls-remote", "--heads", "--", location)
        except GitError:
            raise GussetError(
                f"git_source {self.name}: could not fetch from "
                f"{urls.redact(location)}:\n{failure}\n"
                "Check `url`, the network and your git credentials."
            ) from None
        return re.findall(r"refs/heads/(.+)", listing)
