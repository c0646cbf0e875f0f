"""Finding Pants's output directory without starting Pants."""

import os
import tomllib
from pathlib import Path

from gusset.errors import GussetError
from gusset.files import decode_text

_VARIABLES = ("PANTS_GLOBAL_PANTS_DISTDIR", "PANTS_PANTS_DISTDIR", "PANTS_DISTDIR")


def dist_directory(root: Path) -> Path:
    """Read `[GLOBAL].pants_distdir` from the variables and files that Pants takes it from."""
    if value := next(filter(None, map(os.environ.get, _VARIABLES)), None):
        return root / value
    for path in filter(Path.is_file, (root / ".pants.rc", root / "pants.toml")):
        try:
            options = tomllib.loads(decode_text(path.read_bytes(), str(path))).get("GLOBAL")
        except tomllib.TOMLDecodeError as error:
            raise GussetError(f"{path} is not TOML: {error}. Correct it.") from None
        if isinstance(options, dict) and "pants_distdir" in options:
            return root / str(options["pants_distdir"]).replace("%(buildroot)s", str(root))
    return root / "dist"
