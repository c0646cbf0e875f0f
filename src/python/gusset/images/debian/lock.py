"""Choosing the packages of a Debian base."""

from __future__ import annotations

import difflib
from collections import deque
from collections.abc import Iterable, Mapping
from functools import partial

from gusset.errors import GussetError
from gusset.images.debian import control, mirror
from gusset.images.debian.spec import DebianBase, DebianPackage, DebianPins, pins_file
from gusset.platforms import PLATFORMS
from gusset.stacks import diff, lockfile
from gusset.stacks.policy import Generated, Policy, merge, previous
from gusset.store.fetch import Fetcher

# With Debian's essential packages. `usr-is-merged` stands in for a conversion script in Perl.
_ALWAYS = ("usr-is-merged", "mawk", "libc6", "ca-certificates", "netbase")
_FIELDS = ("Version", "Filename", "SHA256", "Essential", "Provides", "Pre-Depends", "Depends")


def generate(fetcher: Fetcher, base: DebianBase, old: lockfile.Lock, policy: Policy) -> Generated:
    parts = []
    for platform in (PLATFORMS[name] for name in base.platforms):
        name = pins_file(platform)
        before = previous(partial(old.json, name, DebianPins), policy)
        # A suite has one version of each package, so its pins move all together or not at all.
        if before and old.is_fresh(name) and all(policy.keeps(pin.name) for pin in before.packages):
            after = before
        else:
            after = resolve(base, mirror.read_packages(fetcher, base.suite, platform))
        report = diff.report(f"{base.address} ({platform.name})", *map(_versions, (before, after)))
        files = {name: lockfile.render_json(base, after)}
        parts.append(Generated(files, report, frozenset(_versions(after))))
    return merge(parts)


def resolve(base: DebianBase, listing: Iterable[Mapping[str, str]]) -> DebianPins:
    available = {
        fields["Package"]: {key: fields[key] for key in _FIELDS if key in fields}
        for fields in listing
    }
    providers: dict[str, list[str]] = {}
    for name, fields in sorted(available.items()):
        for virtual, *_ in control.relations(fields.get("Provides", "")):
            providers.setdefault(virtual, []).append(name)

    def candidates(names: list[str]) -> list[str]:
        real = [name for name in names if name in available]
        return real + [provider for name in names for provider in providers.get(name, ())]

    for name in base.packages:
        if not candidates([name]):
            close = difflib.get_close_matches(name, available, n=3)
            raise GussetError(
                f"{base.address}: Debian {base.suite} has no package {name!r}. "
                + (f"Did you mean {' or '.join(close)}? " if close else "")
                + f"Correct `packages`, then run {base.lock_command}"
            )
    essential = [name for name, fields in available.items() if fields.get("Essential") == "yes"]
    always = [name for name in _ALWAYS if name in available]
    pending = deque([name] for name in (*always, *sorted(essential), *base.packages))
    chosen: set[str] = set()
    while pending:
        relation = pending.popleft()
        options = candidates(relation)
        if not options:
            raise GussetError(
                f"{base.address}: a package needs {' or '.join(relation)}, which the main "
                f"component of Debian {base.suite} lacks. Check `packages` and {mirror.SETTING}."
            )
        if chosen.isdisjoint(options):
            chosen.add(options[0])
            for key in ("Pre-Depends", "Depends"):
                pending += control.relations(available[options[0]].get(key, ""))
    pins = (
        DebianPackage(name, *(available[name][key] for key in ("Version", "Filename", "SHA256")))
        for name in sorted(chosen)
    )
    return DebianPins(base.suite, tuple(pins))


def _versions(pins: DebianPins | None) -> dict[str, str]:
    return {package.name: package.version for package in pins.packages} if pins else {}
