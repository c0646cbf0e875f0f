"""`huggingface_repo` and `remote_file`."""

import posixpath
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

from pants.engine.target import COMMON_TARGET_FIELDS, StringField, Target
from pants.util.strutil import help_text

from gusset import urls
from gusset.backend.targets.fields import (
    Checked,
    ListField,
    LockSourcesField,
    PatternField,
    invalid,
)
from gusset.model.stacks.download_locks import HubRepo, RemoteFile


class RepoField(PatternField):
    alias = "repo"
    required = True
    value: str
    help = "The repository's name on the Hub, exactly as your code passes it to `from_pretrained`."
    pattern = r"(\w[\w.-]*/)?\w[\w.-]*"
    advice = 'Write it as in "openai-community/gpt2"'


class RepoTypeField(StringField):
    alias = "repo_type"
    default = "model"
    value: str
    valid_choices = ("model", "dataset")
    help = "Whether it is a model or a data set."


class RevisionField(PatternField):
    alias = "revision"
    default = "main"
    value: str
    help = "A branch, tag or commit. Locking pins it to a commit."
    pattern = r"\w[\w.+-]*(/\w[\w.+-]*)*"
    advice = "Give the name of a branch or a tag, or a commit"


class HubFilesField(ListField):
    alias = "files"
    default = ("*",)
    value: tuple[str, ...]
    help = (
        'The files to take, as patterns such as `["*.json", "*.safetensors", "!onnx/"]`. `*` '
        "matches `/` too, and `!` takes back what earlier patterns matched. By default, all."
    )


class HuggingFaceRepo(Target):
    alias = "huggingface_repo"
    core_fields = (
        *COMMON_TARGET_FIELDS,
        RepoField,
        RepoTypeField,
        RevisionField,
        HubFilesField,
        LockSourcesField,
    )
    help = help_text(
        """
        A model or a data set on the Hugging Face Hub, pinned to a commit and to each file's hash.

        A test, workload or image that depends on it loads it by its usual name, offline.
        `./pants generate-lockfiles --resolve=NAME` writes its lock to `locks/NAME/`, and downloads
        no weights.
        """
    )

    def spec(self) -> HubRepo:
        return HubRepo(
            self.address.spec_path,
            self.address.target_name,
            self[RepoField].value,
            self[RepoTypeField].value,
            self[RevisionField].value,
            self[HubFilesField].value,
        )


class FileUrlField(Checked, StringField):
    alias = "url"
    required = True
    value: str
    help = "Where to download it from. Put a password in `~/.netrc`, not here."

    @classmethod
    def problems(cls, value: str) -> Iterator[str]:
        if not value.startswith(("https://", "http://", "file:///")):
            yield "does not start with https://, http:// or file:///. Correct it."
        elif urls.has_credentials(value):
            yield "holds a login or a query, which would reach cache keys. Put a login in ~/.netrc."


class FilenameField(StringField):
    alias = "filename"
    help = "Its path from this directory. By default, the last part of the URL."


class RemoteFileTarget(Target):
    alias = "remote_file"
    core_fields = (*COMMON_TARGET_FIELDS, FileUrlField, FilenameField, LockSourcesField)
    help = help_text(
        """
        A large file at a URL, pinned by hash. A test, workload or image that depends on it finds it
        beside this BUILD file, as if it were checked in.

        `./pants generate-lockfiles --resolve=NAME` downloads it once, and writes its lock to
        `locks/NAME/`.
        """
    )

    def spec(self) -> RemoteFile:
        address = self.address
        return RemoteFile(address.spec_path, address.target_name, self[FileUrlField].value)

    @property
    def path(self) -> str:
        last = unquote(posixpath.basename(urlsplit(self[FileUrlField].value).path))
        name = self[FilenameField].value or last
        if {"", ".", ".."}.intersection(name.split("/")) or not name.isprintable():
            raise invalid(
                "filename", self.address, f"is {name!r}. Give a path below the BUILD file."
            )
        return posixpath.join(self.address.spec_path, name)
