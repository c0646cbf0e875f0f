"""`accelerator_image`."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable
from typing import Optional

from pants.build_graph.address import Address
from pants.engine.target import (
    COMMON_TARGET_FIELDS,
    BoolField,
    Dependencies,
    DictStringToStringField,
    IntField,
    StringField,
    StringSequenceField,
    Target,
    ValidNumbers,
)
from pants.util.frozendict import FrozenDict
from pants.util.strutil import help_text

from gusset.backend.targets.fields import PlatformsField, ReferenceField, StackField, invalid
from gusset.images import tags
from gusset.images.references import local_name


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
    help = help_text(
        """
        Your own code. These targets and all that they depend on go in `/app`, which is on
        `sys.path`: Python sources and resources without their source roots, `files` with theirs.
        """
    )


class ImagePlatformsField(PlatformsField):
    help = "The platforms to build. Several make an index. The stack and the base must have each."


class MaxLayerSizeField(IntField):
    alias = "max_layer_size"
    default = 2_000_000_000
    value: int
    valid_numbers = ValidNumbers.positive_only
    help = "The most bytes that a compressed layer may have. Larger contents are split by file."


class EntrypointField(StringSequenceField):
    alias = "entrypoint"
    help = help_text(
        """
        The program that a container runs, with its first arguments: `["python", "-m", "train"]`.
        Setting it discards an inherited `cmd`. `[]` removes the base's.
        """
    )


class CmdField(StringSequenceField):
    alias = "cmd"
    help = "The arguments after `entrypoint` when a container is given none. By default, `python`."


class EnvField(DictStringToStringField):
    alias = "env"
    help = "Environment variables. Values are literal: `$NAME` is not expanded."

    @classmethod
    def compute_value(
        cls, raw_value: Optional[dict[str, str]], address: Address
    ) -> Optional[FrozenDict[str, str]]:
        value = super().compute_value(raw_value, address)
        for name in value or ():
            if not re.fullmatch(r"[^=\s\0]+", name):
                raise invalid(cls.alias, address, f"has {name!r}, which cannot name a variable.")
        return value


class LabelsField(DictStringToStringField):
    alias = "labels"
    help = "Labels, besides the `org.opencontainers.image.*` and `gusset.*` that Gusset sets."


class UserField(StringField):
    alias = "user"
    help = "Whom a container runs as: `UID`, `UID:GID`, or a name that the base has."


class WorkdirField(StringField):
    alias = "workdir"
    help = "The working directory. By default, `/app`."

    @classmethod
    def compute_value(cls, raw_value: Optional[str], address: Address) -> Optional[str]:
        value = super().compute_value(raw_value, address)
        if value is not None and not value.startswith("/"):
            raise invalid(cls.alias, address, f"is {value!r}. Give an absolute path.")
        return value


class ExtraFilesField(DictStringToStringField):
    alias = "extra_files"
    help = help_text(
        """
        Files to put outside `/app`, as `{PATH_IN_THE_IMAGE: ADDRESS}`, where the address is that of
        a `file` or `files` target. A path that ends with `/` is a directory, which gets the files
        by their paths from their BUILD file. Executable files stay executable.
        """
    )

    @classmethod
    def compute_value(
        cls, raw_value: Optional[dict[str, str]], address: Address
    ) -> Optional[FrozenDict[str, str]]:
        value = super().compute_value(raw_value, address)
        for path in value or ():
            plain = path.startswith("/") and posixpath.normpath(f"/x{path}x") == f"/x{path}x"
            if not plain or path.endswith(("/.", "/..")) or "/.wh." in path:
                problem = f"has {path!r}. Give an absolute path, without `..`, `.` or `//`."
                raise invalid(cls.alias, address, problem)
        return value


class SystemPackagesField(StringSequenceField):
    alias = "system_packages"
    help = help_text(
        """
        Debian packages to add, such as `git` or `g++`. They are pinned in the lock of the
        `debian_base` that the image stands on, so lock that again after changing them.
        """
    )


class ReplacePackagesField(StringSequenceField):
    alias = "replace_packages"
    help = help_text(
        """
        For a `base_image` that sets `python`: Python packages to take out of the base. The stack's
        own version is installed instead, if it has one. What the stack `substitutes` is always
        taken out.
        """
    )


class RepositoryField(StringField):
    alias = "repository"
    help = help_text(
        """
        Where `publish` pushes it: a path below `[gusset].registry`, or a whole name such as
        `registry.example.com/team/jax`. By default, the target's name.
        """
    )


class ImageTagsField(StringSequenceField):
    alias = "image_tags"
    default = ("latest",)
    help = help_text(
        """
        The tags that `publish` writes. They may hold `{date}` (UTC, as 2026-01-31), `{commit}` (12
        digits, with `-dirty` after uncommitted edits), `{digest}` (12 digits of the content's) and
        `{name}`.
        """
    )

    @classmethod
    def compute_value(
        cls, raw_value: Optional[Iterable[str]], address: Address
    ) -> Optional[tuple[str, ...]]:
        value = super().compute_value(raw_value, address)
        if not value:
            raise invalid(cls.alias, address, "is empty. To publish nothing, set skip_push=True.")
        tags.validate(value, f"{address}: `{cls.alias}`", local_name(address.target_name))
        return value


class ManifestFormatField(StringField):
    alias = "manifest_format"
    default = "oci"
    valid_choices = ("oci", "docker")
    help = help_text(
        """
        What `publish` writes at each tag. `docker` is a v2 schema 2 manifest, or for several
        platforms a manifest list. The layers are the same.
        """
    )


class PlatformTagsField(BoolField):
    alias = "platform_tags"
    default = False
    help = help_text(
        """
        Also publish each platform as a Docker v2 schema 2 manifest, tagged `TAG-OS-ARCH`, for
        clients such as old enroot that read neither OCI manifests nor lists.
        """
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
        ImagePlatformsField,
        MaxLayerSizeField,
        EntrypointField,
        CmdField,
        EnvField,
        LabelsField,
        UserField,
        WorkdirField,
        ExtraFilesField,
        SystemPackagesField,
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
