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
        fits = before and old.is_fresh(name) and tuple(dict(before.choices)) == base.optional
        if before and fits and all(map(policy.keeps, _versions(before))):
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

    for name in (*base.packages, *base.optional):
        if not candidates([name]):
            close = difflib.get_close_matches(name, available, n=3)
            raise GussetError(
                f"{base.address}: Debian {base.suite} has no package {name!r}. "
                + (f"Did you mean {' or '.join(close)}? " if close else "")
                + f"Correct `{'packages' if name in base.packages else 'system_packages'}`, "
                + f"then run {base.lock_command}"
            )

    def closure(names: Iterable[str], installed: Iterable[str] = ()) -> set[str]:
        pending, chosen = deque([name] for name in names), set(installed)
        while pending:
            relation = pending.popleft()
            options = candidates(relation)
            if not options:
                raise GussetError(
                    f"{base.address}: a package needs {' or '.join(relation)}, which the main "
                    f"component of Debian {base.suite} lacks. Check `packages` and "
                    f"{mirror.SETTING}."
                )
            if chosen.isdisjoint(options):
                chosen.add(options[0])
                for key in ("Pre-Depends", "Depends"):
                    pending += control.relations(available[options[0]].get(key, ""))
        return chosen

    def pinned(names: Iterable[str]) -> tuple[DebianPackage, ...]:
        keys = ("Version", "Filename", "SHA256")
        return tuple(
            DebianPackage(name, *(available[name][key] for key in keys)) for name in sorted(names)
        )

    essential = [name for name, fields in available.items() if fields.get("Essential") == "yes"]
    always = [name for name in _ALWAYS if name in available]
    chosen = closure([*always, *sorted(essential), *base.packages])
    choices = {name: tuple(sorted(closure([name], chosen) - chosen)) for name in base.optional}
    optional = {name for names in choices.values() for name in names}
    return DebianPins(base.suite, pinned(chosen), pinned(optional), tuple(choices.items()))


def _versions(pins: DebianPins | None) -> dict[str, str]:
    return {pin.name: pin.version for pin in (*pins.packages, *pins.optional)} if pins else {}
