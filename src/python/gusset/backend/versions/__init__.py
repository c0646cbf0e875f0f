"""All that differs between the releases of Pants that Gusset supports."""

from typing import TYPE_CHECKING

from pants.version import PANTS_SEMVER

from gusset.errors import GussetError
from gusset.model.pants_versions import is_supported, refusal

if not is_supported(str(PANTS_SEMVER)):
    raise GussetError(refusal(str(PANTS_SEMVER)))

if TYPE_CHECKING or PANTS_SEMVER.minor == 17:
    from gusset.backend.versions.v2_17 import *  # noqa: F403
else:
    from gusset.backend.versions.v2_32 import *  # noqa: F403
