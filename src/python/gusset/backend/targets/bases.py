"""`debian_base` and `base_image`."""

from typing import Optional

from pants.build_graph.address import Address
from pants.engine.target import COMMON_TARGET_FIELDS, StringField, Target, TriBoolField
from pants.util.strutil import help_text

from gusset.backend.targets.fields import ListField, LockSourcesField, PlatformsField
from gusset.model.bases import DebianBase, RegistryBase
from gusset.model.references import Reference


class SuiteField(StringField):
    alias = "suite"
    default = "bookworm"
    value: str
    help = "The Debian release. Packages come from its `main` component."


class DebianPackagesField(ListField):
    alias = "packages"
    help = "Packages to have besides those of Debian's slim image and `ca-certificates`."


class SecurityUpdatesField(TriBoolField):
    alias = "security_updates"
    default = True
    help = help_text(
        """
        Take each package's newest version from the suite, its updates and its security updates.
        Turn it off for a suite or mirror that has none, such as sid.

        Mirrors drop a security update once the next one is out. Then lock again, or see
        `[gusset].debian_archives`.
        """
    )

    @classmethod
    def compute_value(cls, raw_value: Optional[bool], address: Address) -> Optional[bool]:
        """Keep None, since only a value that is given makes the other kind of lock stale."""
        return None if raw_value is None else super().compute_value(raw_value, address)


class DebianBaseTarget(Target):
    alias = "debian_base"
    core_fields = (
        *COMMON_TARGET_FIELDS,
        SuiteField,
        DebianPackagesField,
        SecurityUpdatesField,
        PlatformsField,
        LockSourcesField,
    )
    help = help_text(
        """
        The base of an image, made from Debian packages that are pinned by hash. It needs neither a
        registry nor root. Gusset reproduces what the packages' maintainer scripts do.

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
            security_updates=self[SecurityUpdatesField].value,
        )


class ImageReferenceField(StringField):
    alias = "reference"
    required = True
    value: str
    help = "The image, as `docker pull` takes it: `nvidia/cuda:13.0.0-runtime-ubuntu24.04`."


class BasePythonField(StringField):
    alias = "python"
    help = (
        "The image's own interpreter, by path or by its name on the image's `PATH`. Set it for a "
        "vendor's JAX or PyTorch image. Images on this base then get no interpreter of their own: "
        "the packages that it has stay as they are, and the rest of the stack is added to them."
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
