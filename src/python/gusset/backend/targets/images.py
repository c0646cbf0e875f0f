"""`debian_base` and `accelerator_image`."""

from __future__ import annotations

from pants.engine.target import (
    COMMON_TARGET_FIELDS,
    Dependencies,
    IntField,
    StringField,
    StringSequenceField,
    Target,
    ValidNumbers,
)
from pants.util.strutil import help_text

from gusset.backend.targets.fields import (
    LockSourcesField,
    PlatformsField,
    ReferenceField,
    StackField,
)
from gusset.images.debian.spec import DebianBase


class SuiteField(StringField):
    alias = "suite"
    default = "bookworm"
    value: str
    help = "The Debian release. Packages come from its `main` component."


class DebianPackagesField(StringSequenceField):
    alias = "packages"
    help = "Packages to have besides Debian's essential ones and `ca-certificates`."


class DebianBaseTarget(Target):
    alias = "debian_base"
    core_fields = (
        *COMMON_TARGET_FIELDS,
        SuiteField,
        DebianPackagesField,
        PlatformsField,
        LockSourcesField,
    )
    help = help_text(
        """
        The base of an image, made from Debian packages that are pinned by hash. It needs neither a
        registry nor root. The packages' maintainer scripts do not run.

        `./pants generate-lockfiles --resolve=NAME` writes its lock to `locks/NAME/`.
        """
    )

    def spec(self) -> DebianBase:
        return DebianBase(
            directory=self.address.spec_path,
            name=self.address.target_name,
            suite=self[SuiteField].value,
            packages=tuple(sorted(set(self[DebianPackagesField].value or ()))),
            platforms=self[PlatformsField].value or (),
        )


class BaseField(ReferenceField):
    alias = "base"
    help = "The address of a `debian_base`."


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


class AcceleratorImage(Target):
    alias = "accelerator_image"
    core_fields = (
        *COMMON_TARGET_FIELDS,
        StackField,
        BaseField,
        ImageDependenciesField,
        ImagePlatformsField,
        MaxLayerSizeField,
    )
    help = help_text(
        """
        A container image with a base, a whole stack and your code, built with no daemon.

        `./pants package` writes an OCI layout to `dist/DIR/NAME.oci`, and its digest and layers to
        `dist/DIR/NAME.json`. The same inputs give the same digest on any machine.
        """
    )
