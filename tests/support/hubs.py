"""The part of the Hugging Face Hub's API that its library needs, on loopback."""

import hashlib
import json
import re

from tests.support.servers import FileServer


class Hub(FileServer):
    """It has one repository, `lab/tiny`. Files that end in .bin are stored as large ones are."""

    def __init__(self):
        super().__init__()
        self.commits, self.main, self.token = {}, "", None

    def commit(self, files):
        self.main = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[self.main] = files
        return self.main

    def downloads(self):
        return sorted({path.split("/", 5)[5] for path, _ in self.requests if "/resolve/" in path})

    def answer(self, path, headers):
        pattern = r"(?:/api/\w+|/datasets)?/lab/tiny/(revision|tree|resolve)/([^/]+)/?(.*)"
        if not (asked := re.fullmatch(pattern, path)):
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        kind, commit, name = asked[1], asked[2].replace("main", self.main), asked[3]
        if commit not in self.commits:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        files = self.commits[commit]
        if kind == "revision":
            return 200, {}, json.dumps({"id": "lab/tiny", "sha": commit}).encode()
        if kind == "tree":
            return 200, {}, json.dumps([_entry(*each) for each in files.items()]).encode()
        if self.token and headers["Authorization"] != f"Bearer {self.token}":
            return 401, {"X-Error-Code": "GatedRepo"}, b""
        etag = hashlib.sha256(files[name]).hexdigest()
        return 200, {"X-Repo-Commit": commit, "ETag": f'"{etag}"'}, files[name]


def _entry(path, content):
    entry = {"type": "file", "path": path, "oid": "0" * 40, "size": len(content)}
    large = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 1}
    return entry | ({"lfs": large} if path.endswith(".bin") else {})
