"""Gives the wheel and the sdist the files that `gusset init` puts in a repository's archive."""

import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Members(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root).resolve()
        sys.path.insert(0, str(root / "src/python"))
        from gusset.adoption.release import members

        for name, path in members().items():
            place = name if self.target_name == "wheel" else str(path.relative_to(root))
            build_data["force_include"][str(path)] = place
