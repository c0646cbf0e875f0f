"""GitHub's workflows for a repository: Gusset's own, under names that collide with none."""

import os
import re
from pathlib import Path

from gusset.adoption.release import ARCHIVE, WORKFLOWS
from gusset.errors import GussetError
from gusset.git import answer
from gusset.model.stacks import own_locks

_MARK = "# Written by `gusset init --ci=github`. It is yours to edit.\n"


def files(root: Path) -> dict[str, bytes]:
    """Write the files that the repository lacks."""
    if prefix := answer(str(root), os.environ, "rev-parse", "--show-prefix"):
        raise GussetError(
            f"The workflows run ./pants at the top of the git repository, and this is {prefix}. "
            "Leave out --ci, and call ./gusset matrix, lane and report from your own workflow."
        )
    number, start = 1, "gusset"
    while not all(_is_free(root / _renamed(path, start)) for path in WORKFLOWS):
        number += 1
        start = f"gusset{number}"
    branch, found = _default_branch(root), {}
    for path in WORKFLOWS:
        text = (own_locks.home() / path).read_text()
        text = re.sub(r"\.github/(workflows|actions)/", rf"\g<0>{start}-", text)
        text = re.sub(r"(?m)^name: (?!Set up)", "name: Gusset / ", text)
        text = re.sub(r"(?m)^(concurrency: )(?=\w)", r"\1gusset-", text)
        text = text.replace("branches: [main]", f"branches: [{branch}]").replace(
            "heads/main'", f"heads/{branch}'"
        )
        text = re.sub(r"hashFiles\(.*\)", f"hashFiles('{ARCHIVE}')", text)
        text = re.sub(r"(?m)^( +default:) tests/workloads.*", r'\1 "::"', text)
        text = text.replace(" docs/reference/ci.md has more.", "")
        found[_renamed(path, start)] = (_MARK + text).encode()
    return {path: content for path, content in found.items() if not (root / path).exists()}


def _renamed(path: str, start: str) -> str:
    return re.sub(r"^\.github/\w+/", rf"\g<0>{start}-", path)


def _is_free(path: Path) -> bool:
    is_ours = path.is_file() and path.read_bytes().startswith(_MARK.rstrip().encode())
    return is_ours or not (os.path.lexists(path) or path.with_suffix(".yaml").exists())


def _default_branch(root: Path) -> str:
    def git(*arguments: str) -> str:
        return answer(str(root), os.environ, *arguments)

    usual = (
        name for name in ("main", "master") if git("rev-parse", "--verify", f"refs/heads/{name}")
    )
    of_origin = git("symbolic-ref", "--short", "refs/remotes/origin/HEAD").removeprefix("origin/")
    branch = of_origin or next(usual, "") or git("symbolic-ref", "--short", "HEAD")
    return branch if re.fullmatch(r"[A-Za-z][\w./-]*", branch) else "main"
