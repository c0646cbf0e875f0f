"""Pinning CUDA, Rust and other build tools from conda-forge."""

import re
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import product

from gusset.errors import GussetError
from gusset.model.locking import Policy
from gusset.model.platforms import PLATFORMS, Platform, host_platform, version_tuple
from gusset.model.stacks import lockfile
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.stack import Lockable
from gusset.model.toolchains import CUDA, OWN_TOOLS, RUST, Tool, file_for, own_tools, tools_in
from gusset.stacks.conda import solve_tool
from gusset.stacks.lock_updates import GeneratedLock, previous, report_changes
from gusset.store.context import Context

# The other libraries come from the stack's wheels. Those of torch no longer include cuRAND.
_CUDA_PACKAGES = (
    *("cuda-nvcc-impl", "cuda-cuobjdump", "cuda-driver-dev"),
    *("cuda-profiler-api", "libcurand-dev"),
)
# Rust links with the system's compiler instead.
_CONDAS_COMPILER = r"(gcc_impl|sysroot)_linux-\w+"
_MAIN_PACKAGES = {CUDA: "cuda-nvcc-tools", RUST: "rust"}


@dataclass
class ToolLocker:
    context: Context
    owner: Lockable
    policy: Policy = field(default_factory=Policy)
    kept: dict[tuple[str, str, Platform], Tool] = field(default_factory=dict)
    _solving: threading.Lock = field(default_factory=threading.Lock)

    def keep(self, lock: Lock, *, always: bool = False) -> None:
        """Prefer the tools of an earlier lock, as far as the policy lets them stay."""
        packages = ["", *re.findall(r"builds/([\w-]+)", " ".join(lock.files))]
        for package, platform in product(packages, PLATFORMS.values()):
            for tool in previous(self.policy, tools_in, lock, file_for(package, platform)) or ():
                if tool.packages and (always or self.policy.keeps(tool.name)):
                    self.kept[tool.name, tool.series, platform] = tool

    def pin(
        self, wanted: Mapping[str, str | None], platform: Platform, *, compiles: bool = False
    ) -> tuple[Tool, ...]:
        """`wanted` has each tool's series, or None if it is not needed."""
        needed = [(name, series, platform) for name, series in wanted.items() if series is not None]
        if compiles:
            own = {tool.name for tool in own_tools(self.context.machine.gusset_home, platform)}
            needed += [(name, "", platform) for name in OWN_TOOLS if name not in own]
        with self._solving:
            for key in needed:
                self.kept[key] = self.kept.get(key) or self._solve(*key)
        return tuple(self.kept[key] for key in needed)

    def _solve(self, name: str, series: str, platform: Platform) -> Tool:
        solve = partial(solve_tool, self.context, self.owner, platform=platform)
        if name == CUDA:
            # The newest that is no newer than the stack's. With none, only a build that calls nvcc
            # fails, and many with CUDA sources never do.
            major, *minor = version_tuple(series or "0")
            limit = f"{major}.{minor[0] + 1}" if minor else major + 1
            version = f"cuda-version >={major},<{limit}" if series else "cuda-version"
            return Tool(name, series, solve([version, *_CUDA_PACKAGES]))
        pins = solve([f"{name} {series}.*" if series else name], without=_CONDAS_COMPILER)
        if pins or name != RUST or platform != host_platform():
            return Tool(name, series, pins)
        raise GussetError(
            f"{self.owner.address}: conda-forge has no Rust {series}. Name another version in "
            "rust-toolchain.toml, or check [gusset].conda_channel."
        )

    def part(self, name: str, tools: tuple[Tool, ...], old: Lock, title: str) -> GeneratedLock:
        before, after = (
            _versions(previous(self.policy, tools_in, old, name) or ()),
            _versions(tools),
        )
        report = report_changes(title, before, after) if before != after else ""
        return GeneratedLock(
            {name: lockfile.render_json(self.owner, tools)}, report, frozenset(after)
        )


def _versions(tools: Iterable[Tool]) -> dict[str, str]:
    return {
        tool.name: pin.version
        for tool in tools
        for pin in tool.packages
        if pin.name == _MAIN_PACKAGES.get(tool.name, tool.name)
    }
