"""A project's uv.lock: checking it, taking its versions, and moving it. uv does all three."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from uv import find_uv_bin

from gusset import git, urls
from gusset.errors import GussetError
from gusset.files import decode_text
from gusset.model.platforms import Platform, host_platform
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.pins import canonical_name
from gusset.model.stacks.stack import Stack
from gusset.stacks.client_caches import client_cache
from gusset.stacks.conda import solve_interpreter
from gusset.stacks.reading.following import uv_lock_digest
from gusset.stacks.reading.foreign_locks import ForeignPins, read_pins
from gusset.stacks.reading.projects import ProjectFiles, list_files
from gusset.stacks.resolving.indexes import Indexes, plain
from gusset.stacks.resolving.uv import logins, pass_warnings_on
from gusset.store.context import Context
from gusset.store.install.interpreters import ensure_interpreter
from gusset.store.network.machine import is_public

_LARGEST_COPIED = 10_000_000
_STALE = re.compile(r"needs to be updated|To update the lockfile")


@dataclass(frozen=True)
class UvLock:
    context: Context
    stack: Stack  # One that follows it.
    content: bytes

    @classmethod
    def read(cls, context: Context, stack: Stack) -> "UvLock":
        assert stack.followed
        return cls(
            context, stack, Path(context.machine.build_root, stack.followed.uv_lock).read_bytes()
        )

    @property
    def path(self) -> str:
        assert self.stack.followed
        return self.stack.followed.uv_lock

    @property
    def names(self) -> set[str]:
        return set(map(canonical_name, re.findall(r'(?m)^name = "(.*?)"', self._text)))

    @property
    def _text(self) -> str:
        return decode_text(self.content, self.path)

    def followed_by(self, stack: Stack) -> Stack:
        """Return a stack as it will be once this content is in the repository."""
        if not (stack.followed and stack.followed.uv_lock == self.path):
            return stack
        followed = replace(stack.followed, uv_lock_digest=uv_lock_digest(self._text))
        return replace(stack, followed=followed)

    def check(self) -> None:
        """Raise if it does not fit the projects."""
        read_pins(self.path, self.content, self.stack.python)  # For its errors.
        self._run("lock", "--check")

    def upgraded(self, requirements: Iterable[str] | None) -> "UvLock":
        """Move these packages, each perhaps within some bounds, or with None all."""
        flags = (
            ["--upgrade"]
            if requirements is None
            else [f"--upgrade-package={r}" for r in requirements]
        )
        return replace(self, content=self._run("lock", *flags)[1])

    def pins(
        self, stack: Stack, projects: Sequence[ProjectFiles], python: str, platform: Platform
    ) -> ForeignPins:
        """Return what `uv sync` would install with a stack's extras and groups."""
        assert stack.followed
        workspace = ProjectFiles.read(Path(self.context.machine.build_root), stack.followed.root)
        members = [each for each in projects if workspace.has_member(each.directory)]
        flags = ["--all-packages", "--no-default-groups"]
        for name in (*stack.choice.extras, *stack.choice.test_groups):
            if any(name in each.declared.extras for each in members):
                flags.append(f"--extra={name}")
            if any(_has_group(each, name) for each in members):
                flags.append(f"--group={name}")
        exported, _ = self._run("export", "--frozen", "--format=pylock.toml", *flags)
        return read_pins("pylock.toml", exported, python, platform) or ForeignPins()

    def _run(self, *arguments: str) -> tuple[bytes, bytes]:
        """Run uv on a copy. Returns its output, and the lock that it leaves."""
        assert self.stack.followed
        context, is_frozen = self.context, "--frozen" in arguments
        with client_cache() as scratch:
            top = _copy(context, scratch, may_build=not is_frozen)
            (top / self.path).write_bytes(self.content)
            python = [] if is_frozen else [f"--python={self._python()}"]
            result = subprocess.run(
                [find_uv_bin(), *arguments, *python, f"--cache-dir={scratch / 'cache'}"],
                cwd=top / self.stack.followed.root,
                env=self._environ(only_checks="--check" in arguments),
                capture_output=True,
            )
            said = urls.redact(
                result.stderr.decode(errors="replace").replace(f"{top}/", "")
            ).strip()
            if not result.returncode:
                pass_warnings_on(context, said)
                return result.stdout, (top / self.path).read_bytes()
        said = said[max(said.find("error:"), 0) :]
        if "--check" in arguments and _STALE.search(said):
            raise GussetError(
                f"{self.path} is stale: it does not fit its project any more.\n{said}\n"
                "Run uv lock, then ./pants generate-lockfiles --gusset-keep-pins"
            )
        raise GussetError(
            f"uv {arguments[0]} failed on {self.path}, which {self.stack.address} follows:\n"
            f"{said}\nOnce uv lock works there, run {self.stack.fresh_lock_command}"
        )

    def _python(self) -> str | Path:
        """uv wants one that the projects allow, although it locks for all of those."""
        context, stack = self.context, self.stack
        if stack.python == "{}.{}".format(*sys.version_info):
            return sys.executable
        with suppress(GussetError):
            locked = Lock.read(stack, Path(context.machine.build_root)).interpreter(host_platform())
            if f"{locked.version}.".startswith(f"{stack.python}."):
                return ensure_interpreter(context, locked)
        return ensure_interpreter(context, solve_interpreter(context, stack, host_platform()))

    def _environ(self, *, only_checks: bool) -> dict[str, str]:
        """Keep to the indexes that the lock was made with. A mirror's address must not get in."""
        assert self.stack.followed
        machine = self.context.machine
        environ = {**machine.client_environ(), **logins(self.context), "UV_NO_PROGRESS": "1"}
        own = Indexes.of(
            self.context,
            [self.stack.followed.root, *(p.directory for p in self.stack.choice.projects)],
        )
        used = dict.fromkeys(re.findall(r'(?m)^source = \{ registry = "(\w+://.*?)"', self._text))
        others = [url for url in used if not own.label_of(url)]
        if others and not own.has_a_default and not is_public(others[0]):
            is_ours = plain(others[0]) == plain(machine.index_url)  # Then with its login.
            environ["UV_DEFAULT_INDEX"] = machine.index_url if is_ours else others[0]
        if only_checks and not is_public(machine.index_url) and not own.has_a_default:
            environ["UV_INDEX"] = machine.index_url  # For build backends. A check writes nothing.
        return environ


def _has_group(project: ProjectFiles, name: str) -> bool:
    is_the_old_dev = name == "dev" and project.listed("tool.uv.dev-dependencies")
    return bool(is_the_old_dev) or name in map(canonical_name, project.table("dependency-groups"))


def _copy(context: Context, scratch: Path, *, may_build: bool) -> Path:
    """Copy the declarations, and if uv may have to build a project for its metadata, all files."""
    original, environ = Path(context.machine.build_root), context.machine.client_environ()
    top, files = Path(tempfile.mkdtemp(dir=scratch), "repository"), list_files(original, environ)
    (top.parent / "uv.toml").touch()  # uv looks no further up.
    declarations = [path for path in files if re.search(r"(^|/)(pyproject|uv)\.toml$", path)]
    is_dynamic = may_build and (
        any(
            re.search(rb"(?m)^\s*(project\.)?dynamic\s*=", (original / p).read_bytes())
            for p in declarations
        )
        or any(re.search(r"(^|/)setup\.py$", path) for path in files)
    )
    if is_dynamic:
        with suppress(git.GitError):  # A version may come from git.
            top = git.lend_history(original, environ, top)
    for path in files:
        source, target = original / path, top / path
        is_wanted = is_dynamic and source.lstat().st_size <= _LARGEST_COPIED
        if is_wanted or path in declarations or path.endswith((".whl", ".tar.gz")):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target, follow_symlinks=not source.is_dir())
    return top
