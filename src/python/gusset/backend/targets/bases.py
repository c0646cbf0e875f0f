"""`debian_base` and `base_image`."""

from __future__ import annotations

from pants.engine.target import COMMON_TARGET_FIELDS, StringField, StringSequenceField, Target
from pants.util.strutil import help_text

from gusset.backend.targets.fields import LockSourcesField, PlatformsField
from gusset.images.debian.spec import DebianBase
from gusset.images.references import Reference
from gusset.images.registry.spec import RegistryBase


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

        `./pants generate-lockfiles --resolve=NAME` writes its lock to `locks/NAME/`. The lock also
        pins the `system_packages` of every image on this base.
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


class ImageReferenceField(StringField):
    alias = "reference"
    required = True
    value: str
    help = "The image, as `docker pull` takes it: `nvidia/cuda:13.0.0-runtime-ubuntu24.04`."


class BasePythonField(StringField):
    alias = "python"
    help = help_text(
        """
        The image's own interpreter, by path or by its name on the image's `PATH`. Set it for a
        vendor's JAX or PyTorch image. Images on this base then get no interpreter of their own:
        the packages that it has stay as they are, and the rest of the stack is added to them.
        """
    )


class BaseImageTarget(Target):
    alias = "base_image"
    core_fields = (
        *COMMON_TARGET_FIELDS,
        ImageReferenceField,
        BasePythonField,
        PlatformsField,
        LockSourcesField,
    )
    help = help_text(
        """
        The base of an image, taken from a registry. It must have glibc.

        `./pants generate-lockfiles --resolve=NAME` pins its tag to a digest for each platform, in
        `locks/NAME/`. Its layers are downloaded when an image on it is first built.
        """
    )

    def spec(self) -> RegistryBase:
        return RegistryBase(
            directory=self.address.spec_path,
            name=self.address.target_name,
            reference=Reference.parse(self[ImageReferenceField].value, self.address.spec),
            platforms=self[PlatformsField].value or (),
        )
