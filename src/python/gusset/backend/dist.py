"""Where a target's artifacts go in dist/."""

from __future__ import annotations

import os
from dataclasses import dataclass

from pants.base.build_root import BuildRoot
from pants.build_graph.address import Address
from pants.core.util_rules.distdir import DistDir


@dataclass(frozen=True)
class DistPaths:
    root: str
    dist: str
    stem: str  # Within dist/.

    @classmethod
    def of(cls, address: Address, root: BuildRoot, dist: DistDir) -> DistPaths:
        name = address.target_name + address.parameters_repr.replace("/", "-").replace(":", "-")
        return cls(root.path, str(dist.relpath), os.path.join(address.spec_path, name))

    def relative(self, suffix: str) -> str:
        return os.path.join(self.dist, self.stem + suffix)

    def absolute(self, suffix: str) -> str:
        return os.path.join(self.root, self.relative(suffix))
