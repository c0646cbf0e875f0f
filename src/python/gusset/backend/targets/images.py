"""`accelerator_image`."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Optional

from pants.build_graph.address import Address
from pants.engine.target import (
    COMMON_TARGET_FIELDS,
    BoolField,
    Dependencies,
    DictStringToStringField,
    IntField,
    StringField,
    Target,
    TriBoolField,
    ValidNumbers,
)
from pants.util.strutil import help_text

from gusset.backend.targets.fields import (
    Checked,
    ExcludeDataField,
    ListField,
    PatternField,
    PlatformsField,
    ReferenceField,
    StackField,
    invalid,
)
from gusset.model.images import tags
from gusset.model.references import local_name


def _is_plain(path: str) -> bool:
    plain = path.startswith("/") and posixpath.normpath(f"/x{path}x") == f"/x{path}x"
    return plain and not path.endswith(("/.", "/..")) and "/.wh." not in path


class BaseField(ReferenceField):
    alias = "base"
    help = help_text(
        """
        The address of a `debian_base`, a `base_image` or another `accelerator_image`.

        Another image passes on its code, files, system packages and settings. The Python packages
        are exactly those of this image's stack, in the other image's layers wherever both have the
        same wheels, so let the one stack `extend` the other.
        """
    )


class ImageDependenciesField(Dependencies):
    supports_transitive_excludes = True
    help = (
        "Your own code. These targets and all that they depend on go in `/app`, which is on "
        "`sys.path` before the stack: Python sources, resources and the data within their "
        "packages without their source roots, `files` with theirs. A `python_project` brings "
        "every file of its wheel."
    )


class RepositoryFilesField(BoolField):
    alias = "repository_files"
    default = False
    help = (
        "Whether `/app` also gets the repository's other files that programs may read or run, at "
        "their own paths, as with `COPY . .`. Tests, documents, locks and files that look like "
        "credentials stay out, as does what `exclude_data` or `.dockerignore` matches."
    )


class ImagePlatformsField(PlatformsField):
    help = "The platforms to build. Several make an index. The stack and the base must have each."


class MaxLayerSizeField(IntField):
    alias = "max_layer_size"
    default = 2_000_000_000
    value: int
    valid_numbers = ValidNumbers.positive_only
    help = (
        "The most bytes that a compressed layer may have. Larger contents are split by file. Only "
        "a file of a `huggingface_repo` or `remote_file` may be larger, and then has its own layer."
    )


class CompressionField(StringField):
    alias = "compression"
    default = "gzip"
    value: str
    valid_choices = ("gzip", "zstd")
    help = (
        "How layers are compressed. With `zstd` they take longer to make and are pulled sooner, "
        "by Docker 23, containerd 1.5 and podman, or later."
    )


class EntrypointField(ListField):
    alias = "entrypoint"
    help = (
        'The program that a container runs, with its first arguments: `["python", "-m", '
        '"train"]`. Setting it discards an inherited `cmd`. `[]` removes the base\'s.'
    )


class CmdField(ListField):
    alias = "cmd"
    help = "The arguments after `entrypoint` when a container is given none. By default, `python`."


class EnvField(Checked, DictStringToStringField):
    alias = "env"
    help = "Environment variables. Values are literal: `$NAME` is not expanded."

    @classmethod
    def problems(cls, value: Mapping[str, str]) -> Iterator[str]:
        for name in value:
            if not re.fullmatch(r"[^=\s\0]+", name):
                yield f"has {name!r}, which cannot name a variable."


class LabelsField(DictStringToStringField):
    alias = "labels"
    help = "Labels, besides the `org.opencontainers.image.*` and `gusset.*` that Gusset sets."


class UserField(StringField):
    alias = "user"
    help = "Whom a container runs as: `UID`, `UID:GID`, or a name from `users` or the base."


class UsersField(Checked, DictStringToStringField):
    alias = "users"
    help = (
        'Accounts to add, as `{"trainer": "1000"}` or `{"trainer": "1000:100"}`. Each owns a home '
        "directory, `/home/NAME`. To run as one, set `user` too."
    )

    @classmethod
    def problems(cls, value: Mapping[str, str]) -> Iterator[str]:
        for name, ids in value.items():
            if not re.fullmatch(r"[a-z_][a-z0-9_-]{0,31}", name):
                yield f"has {name!r}. Use up to 32 lower-case letters, digits, `_` and `-`."
            if not re.fullmatch(r"[1-9][0-9]{0,8}(:(0|[1-9][0-9]{0,8}))?", ids):
                yield f'gives {name} the number {ids!r}. Write "UID" or "UID:GID", as in "1000".'


class WritableDirectoriesField(Checked, ListField):
    alias = "writable_directories"
    help = (
        "Directories that the image's `user` owns, made if need be. With no `user`, anyone may "
        "write to them. The files that the image has there stay root's."
    )

    @classmethod
    def problems(cls, value: Sequence[str]) -> Iterator[str]:
        for path in value:
            if not _is_plain(path) or path == "/":
                yield f"has {path!r}. Give an absolute path below `/`, without `..`, `.` or `//`."


class InitField(TriBoolField):
    alias = "init"
    help = (
        "Whether process 1 is an init, which starts `entrypoint` and `cmd`, passes signals on and "
        "reaps orphans. Without one, Python ignores SIGTERM. By default, as in the image below, "
        "else off; `./pants run` uses one unless this is False."
    )


class OptionalLibrariesField(ListField):
    alias = "optional_libraries"
    help = (
        "Shared libraries that packaging is not to insist on, such as `libtbb.so.*`, "
        "because they are mounted at run time or your programs do without them."
    )


class WorkdirField(PatternField):
    alias = "workdir"
    help = "The working directory. By default, `/app`."
    pattern = "(?s)/.*"
    advice = "Give an absolute path"


class ExtraFilesField(Checked, DictStringToStringField):
    alias = "extra_files"
    help = (
        "Files to put outside `/app`, as `{PATH_IN_THE_IMAGE: ADDRESS}`, where the address is "
        "that of a `file` or `files` target. A path that ends with `/` is a directory, which gets "
        "the files by their paths from their BUILD file. Executable files stay executable."
    )

    @classmethod
    def problems(cls, value: Mapping[str, str]) -> Iterator[str]:
        for path in value:
            if not _is_plain(path):
                yield f"has {path!r}. Give an absolute path, without `..`, `.` or `//`."


class SystemPackagesField(ListField):
    alias = "system_packages"
    help = (
        "Debian packages to add, such as `git` or `g++`. They are pinned in the lock of the "
        "`debian_base` that the image stands on, so lock that again after changing them."
    )


class ReplacePackagesField(ListField):
    alias = "replace_packages"
    help = (
        "For a `base_image` that sets `python`: Python packages to take out of the base. The "
        "stack's own version is installed instead, if it has one. What the stack `substitutes` is "
        "always taken out."
    )


class RepositoryField(StringField):
    alias = "repository"
    help = (
        "Where `publish` pushes it: a path below `[gusset].registry`, or a whole name such as "
        "`registry.example.com/team/jax`. By default, the target's name."
    )


class ImageTagsField(ListField):
    alias = "image_tags"
    default = ("latest",)
    help = (
        "The tags that `publish` writes. They may hold `{date}` (UTC, as 2026-01-31), `{commit}` "
        "(12 digits, with `-dirty` after uncommitted edits or with untracked code), `{digest}` "
        "(12 digits of the content's) and `{name}`."
    )

    @classmethod
    def compute_value(cls, raw_value: Any, address: Address) -> Optional[tuple[str, ...]]:
        value = super().compute_value(raw_value, address)
        if not value:
            raise invalid(cls.alias, address, "is empty. To publish nothing, set skip_push=True.")
        tags.validate(value, f"{address}: `{cls.alias}`", local_name(address.target_name))
        return value


class ManifestFormatField(StringField):
    alias = "manifest_format"
    default = "oci"
    valid_choices = ("oci", "docker")
    help = (
        "What `publish` writes at each tag. `docker` is a v2 schema 2 manifest, or for several "
        "platforms a manifest list. The layers are the same."
    )


class PlatformTagsField(BoolField):
    alias = "platform_tags"
    default = False
    help = (
        "Also publish each platform as a Docker v2 schema 2 manifest, tagged `TAG-OS-ARCH`, for "
        "clients such as old enroot that read neither OCI manifests nor lists."
    )


class SkipPushField(BoolField):
    alias = "skip_push"
    default = False
    help = "Whether `publish` leaves this image out."


class AcceleratorImage(Target):
    alias = "accelerator_image"
    core_fields = (
        *COMMON_TARGET_FIELDS,
        StackField,
        BaseField,
        ImageDependenciesField,
        RepositoryFilesField,
        ExcludeDataField,
        ImagePlatformsField,
        MaxLayerSizeField,
        CompressionField,
        EntrypointField,
        CmdField,
        EnvField,
        LabelsField,
        UserField,
        UsersField,
        WritableDirectoriesField,
        InitField,
        WorkdirField,
        ExtraFilesField,
        SystemPackagesField,
        OptionalLibrariesField,
        ReplacePackagesField,
        RepositoryField,
        ImageTagsField,
        ManifestFormatField,
        PlatformTagsField,
        SkipPushField,
    )
    help = help_text(
        """
        A container image with a base, a whole stack and your code, built with no daemon.

        `./pants package` writes an OCI layout to `dist/DIR/NAME.oci`, its digest and layers to
        `NAME.json`, and its SBOM to `NAME.cdx.json`. The same inputs give the same digest on any
        machine. `./pants publish` pushes it, and `./pants run` starts it in Docker or podman.
        """
    )
