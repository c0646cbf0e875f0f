"""Which of a release's wheels suits a platform best."""

from collections.abc import Iterable
from functools import cache

from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from gusset.model.platforms import MACOS, OLDEST_MACOS, Platform, version_tuple

_OLD_MANYLINUX_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


def best_wheel(filenames: Iterable[str], python: str, platform: Platform, glibc: str) -> str | None:
    """Choose by the order of tags, with manylinux before a wheel that is only for `linux`."""
    ranks = _ranks(python, platform, glibc)
    candidates = []
    for filename in filenames:
        try:
            _, _, build, wheel_tags = parse_wheel_filename(filename)
        except InvalidWheelFilename:  # uv lists some that pip passes over.
            continue
        if supported := [ranks[tag] for tag in wheel_tags if tag in ranks]:
            candidates.append((max(supported), build, filename))
    return max(candidates)[2] if candidates else None


def _platform_tags(platform: Platform, glibc: str) -> list[str]:
    machine, platforms = platform.machine, []
    if platform == MACOS:  # The oldest first, so that an export installs on the most Macs.
        major, minor = version_tuple(OLDEST_MACOS)
        known = tags.mac_platforms((major, minor), machine)
        return sorted(known, key=lambda tag: (machine not in tag, tag))
    for minor in range(version_tuple(glibc)[1], 4, -1):
        platforms.append(f"manylinux_2_{minor}_{machine}")
        if minor in _OLD_MANYLINUX_NAMES:
            platforms.append(f"{_OLD_MANYLINUX_NAMES[minor]}_{machine}")
    return [*platforms, f"linux_{machine}"]


@cache
def _ranks(python: str, platform: Platform, glibc: str) -> dict[tags.Tag, int]:
    version, platforms = version_tuple(python), _platform_tags(platform, glibc)
    abi = f"cp{version[0]}{version[1]}"
    best_first = [
        *tags.cpython_tags(version, [abi], platforms),
        *tags.compatible_tags(version, abi, platforms),
    ]
    return {tag: rank for rank, tag in enumerate(reversed(best_first))}
