"""Talks to the Hugging Face Hub through its own library, which has an environment to itself.

It reads one request as JSON, and prints a line of JSON for each answer.
"""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import huggingface_hub as hub  # pants: no-infer-dep
from huggingface_hub import errors  # pants: no-infer-dep

_AT_ONCE = 8
_TOKEN = "set HF_TOKEN, or run `hf auth login`"
_FIXES = (
    (errors.GatedRepoError, f"It is gated. Accept its terms on the Hub, and {_TOKEN}"),
    (errors.RepositoryNotFoundError, f"Check `repo` and `repo_type`. If it is private, {_TOKEN}"),
    (errors.RevisionNotFoundError, "Check `revision`. If the commit was deleted, lock again"),
    (Exception, "Check the network, HF_ENDPOINT, HF_TOKEN, and that HF_HUB_OFFLINE is unset"),
)


def say(**answer: object) -> None:
    print(json.dumps(answer), flush=True)


def list_files(repo: str, repo_type: str, revision: str) -> None:
    api = hub.HfApi()
    commit = api.repo_info(repo, repo_type=repo_type, revision=revision).sha
    listed = api.list_repo_tree(repo, repo_type=repo_type, revision=commit, recursive=True)
    files = [each for each in listed if isinstance(each, hub.RepoFile)]
    # Only the hashes of large files are SHA-256. Those of the rest are git's.
    say(commit=commit, files=[(f.path, f.lfs.sha256 if f.lfs else "", f.size) for f in files])


def fetch(repo: str, repo_type: str, revision: str, paths: list[str], directory: str) -> None:
    where = {"repo_type": repo_type, "revision": revision}

    def fetch_one(number: int) -> tuple[str, str]:
        target = os.path.join(directory, str(number))
        if isinstance(cached := hub.try_to_load_from_cache(repo, paths[number], **where), str):
            return paths[number], shutil.copyfile(cached, target)
        file = hub.hf_hub_download(repo, paths[number], cache_dir=target, **where)
        return paths[number], os.path.realpath(file)

    pool = ThreadPoolExecutor(_AT_ONCE)
    for done in as_completed([pool.submit(fetch_one, number) for number in range(len(paths))]):
        path, file = done.result()
        say(path=path, file=file)


def main(request: dict[str, Any]) -> None:
    try:
        fetch(**request) if "paths" in request else list_files(**request)
    except Exception as error:
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else None
        fix = next(fix for kind, fix in _FIXES if isinstance(error, kind))
        say(error=str(cause or error).strip().partition("\n")[0] or type(error).__name__, fix=fix)
    os._exit(0)  # Without waiting for the downloads that a failure has made pointless.


if __name__ == "__main__":
    main(json.load(sys.stdin))
