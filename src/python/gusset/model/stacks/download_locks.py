"""`huggingface_repo` and `remote_file` as they are declared, and their pins."""

from dataclasses import dataclass

from gusset.model.stacks.stack import Document, Lockable, document

PINS_FILE = "files.json"


@dataclass(frozen=True)
class HubRepo(Lockable):
    repo: str
    repo_type: str
    revision: str
    files: tuple[str, ...]  # Patterns.

    def inputs_document(self) -> Document:
        return document(
            repo=self.repo, repo_type=self.repo_type, revision=self.revision, files=self.files
        )


@dataclass(frozen=True)
class RemoteFile(Lockable):
    url: str

    def inputs_document(self) -> Document:
        return document(url=self.url)


@dataclass(frozen=True)
class PinnedFile:
    path: str  # Empty for a `remote_file`, which may be renamed without locking.
    sha256: str
    size: int


@dataclass(frozen=True)
class DownloadPins:
    files: tuple[PinnedFile, ...]
    commit: str = ""
