"""The files that Pants sees, held against those that git lists."""

import shutil
import subprocess

import pytest

from tests.support.projects import Upstream
from tests.support.repo import Repo

EVERYTHING = {"toy/BUILD": "files(name='all', sources=['**/*.txt'])"}
LISTS = {
    ".gitignore": "*.log.txt\n/top.txt\nbuild/\n{a,b}.txt\nn[[:digit:]].txt\n[\n",
    "deep/.gitignore": "\ufeff/here.txt\r\n!kept.log.txt\r\nany/\r\n",
    "venv/.gitignore": "*",
    "outputs/.gitignore": "*\n!.gitignore",
}
FILES = [
    *("top.txt", "a.txt", "{a,b}.txt", "n1.txt", "x.log.txt", "personal.txt", "local.txt"),
    *(f"deep/{name}.txt" for name in ("top", "here", "kept.log", "er/here", "er/any/a", "é [1]")),
    *("venv/lib/a.txt", "outputs/a.txt", "build/forced/a.txt", "build/forced/b.txt", "build/c.txt"),
]


def seen(repo, *flags, **variables):
    paths = repo.pants(*flags, "filedeps", "toy:all", **variables).stdout.splitlines()
    return {path.removeprefix("toy/") for path in paths if path.endswith(".txt")}


def listed(repo):
    command = ("git", "-C", "toy", "ls-files", "-z", "--exclude-standard", "--cached", "--others")
    return {path for path in repo.run(*command).stdout.split("\0") if path.endswith(".txt")}


def fill(repo):
    repo.write(EVERYTHING | {f"toy/{name}": "" for name in FILES})
    repo.write({f"toy/{name}": text for name, text in LISTS.items()})


def test_every_list_counts_and_a_name_takes_a_file_back(repo):
    fill(repo)
    (repo.home / ".config/git").mkdir(parents=True, exist_ok=True)
    (repo.home / ".config/git/ignore").write_text("personal.txt")
    repo.write({".git/info/exclude": "/toy/local.txt"})
    repo.git("add", "-f", "toy/build/forced/a.txt")
    expected = listed(repo)
    assert seen(repo) == expected and len(expected) == 6

    # Files that git ignores come and go, and the daemon keeps what it knows.
    repo.write({f"toy/{name}": "" for name in ("deep/any/b.txt", "outputs/b.txt", "venv/c.py")})
    assert "cheduler" not in repo.pants("tailor", "toy::").output
    assert not (repo.root / "toy/venv/BUILD").exists()

    flag = "--pants-ignore=+['!/toy/venv/lib/a.txt', '!/toy/outputs/**', '!x.log.txt']"
    back = {"venv/lib/a.txt", "outputs/a.txt", "outputs/b.txt", "x.log.txt"}
    assert seen(repo, flag) == expected | back
    repo.write({"toy/outputs/.gitignore": "*\n!b.txt"})
    assert seen(repo) == listed(repo) == expected | {"outputs/b.txt"}


@pytest.fixture
def below_the_top(tmp_path):
    repo = Repo(tmp_path)
    shutil.rmtree(repo.root / ".git")
    yield repo
    repo.stop()


def test_without_git_below_its_top_and_in_a_submodule(below_the_top, tmp_path):
    repo = below_the_top
    fill(repo)
    assert {"deep/top.txt", "deep/kept.log.txt"} <= (found := seen(repo))
    assert found.isdisjoint({"top.txt", "deep/here.txt", "venv/lib/a.txt", "outputs/a.txt"})

    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / ".gitignore").write_text(f"/{repo.root.name}/toy/local.txt\n*/toy/personal.txt\n")
    upstream = Upstream(tmp_path / "upstream", {"x.log.txt": "", ".gitignore": "own.txt"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", upstream.url, "toy/sub")
    repo.write({"toy/sub/own.txt": "", "toy/sub/new.txt": ""})
    expected = listed(repo)
    assert expected.isdisjoint({"local.txt", "personal.txt"})
    assert seen(repo) == expected | {"sub/x.log.txt", "sub/new.txt"}


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_a_list_that_is_not_utf8_counts_as_it_does_for_git(repo, encoding):
    fill(repo)
    (repo.root / "toy/deep/.gitignore").write_text("# é\ncafé/\n/here.txt\n", encoding)
    assert seen(repo) == listed(repo)
