"""Choosing the packages of a Debian base."""

import difflib
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import replace

from gusset.debian import control, mirror, releases
from gusset.errors import GussetError
from gusset.model.bases import DebianBase, DebianPackage, DebianPins, debian_pins_file
from gusset.model.locking import Policy
from gusset.model.platforms import AMD64, PLATFORMS, Platform
from gusset.model.sandboxes import BUBBLEWRAP_FILE
from gusset.model.stacks import lockfile
from gusset.model.stacks.pins import CondaPackage
from gusset.model.toolchains import COMPILER
from gusset.stacks.conda import solve_program
from gusset.stacks.lock_updates import GeneratedLock, for_each_host, merge, previous, report_changes
from gusset.store.context import Context

# With Debian's required packages, these are what the official slim Python image stands on.
# `usr-is-merged` stands in for a conversion script in Perl.
_ALWAYS = ("usr-is-merged", "mawk", "libc6", "apt", "ca-certificates", "netbase", "tzdata")
_RELATIONS = ("Provides", "Pre-Depends", "Depends")
_FIELDS = ("Version", "Filename", "SHA256", "Essential", "Priority", *_RELATIONS)


def generate(
    context: Context, base: DebianBase, old: lockfile.Lock, policy: Policy
) -> GeneratedLock:
    parts = []
    for platform in (PLATFORMS[name] for name in base.platforms):
        name = debian_pins_file(platform)
        before = previous(policy, old.json, name, DebianPins)
        # A suite has one version of each package, so its pins move all together or not at all.
        offered = dict(before.choices).keys() if before else set()
        fits = before and old.is_fresh(name) and offered - {COMPILER} <= {*base.optional} <= offered
        if before and fits and all(map(policy.keeps, _versions(before))):
            # With its own digest, which says whether these pins have security updates.
            after, content = before, old.files[name]
        else:
            after = resolve(base, releases.read_packages(context, base, platform))
            content = lockfile.render_json(base, after)
        title = f"{base.address} ({platform.name})"
        report = report_changes(title, _versions(before), _versions(after))
        parts.append(GeneratedLock({name: content}, report, frozenset(_versions(after))))
    return merge(parts)


def generate_sandbox(
    context: Context, base: DebianBase, old: lockfile.Lock, policy: Policy
) -> GeneratedLock:
    """Each platform's files have their own digest, so that adding one makes no other stale."""

    def lock(platform: Platform) -> GeneratedLock:
        alone = replace(base, platforms=(platform.name,))
        parts = [generate(context, alone, replace(old, owner=alone), policy)]
        if platform == AMD64:  # On arm64, bubblewrap's pin comes with Gusset.
            pins = previous(policy, old.json, BUBBLEWRAP_FILE, tuple[CondaPackage, ...])
            if not (pins and policy.keeps("bubblewrap")):
                pins = solve_program(context, base, "bubblewrap >=0.8")
            files = {BUBBLEWRAP_FILE: lockfile.render_json(alone, pins)}
            parts.append(GeneratedLock(files, names=frozenset(["bubblewrap"])))
        return merge(parts)

    return for_each_host(context, old, base.platforms, lock)


def resolve(base: DebianBase, listing: Iterable[Mapping[str, str]]) -> DebianPins:
    """Choose from `listing`. Of entries with one name, the first of the newest version counts."""
    available: dict[str, dict[str, str]] = {}
    for entry in listing:
        known = available.get(entry["Package"])
        if not known or control.compare_versions(entry["Version"], known["Version"]) > 0:
            available[entry["Package"]] = {key: entry[key] for key in _FIELDS if key in entry}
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
        entries = ((name, available[name]) for name in sorted(names))
        return tuple(DebianPackage(n, e["Version"], e["Filename"], e["SHA256"]) for n, e in entries)

    required = [
        name
        for name, fields in available.items()
        if fields.get("Essential") == "yes" or fields.get("Priority") == "required"
    ]
    always = [name for name in _ALWAYS if name in available]
    chosen = closure([*always, *sorted(required), *base.packages])
    # An image gets the compiler unasked, by what its stack holds, and that is not locked yet.
    offered = sorted({*base.optional, *available.keys() & {COMPILER}})
    choices = {name: tuple(sorted(closure([name], chosen) - chosen)) for name in offered}
    optional = {name for names in choices.values() for name in names}
    return DebianPins(base.suite, pinned(chosen), pinned(optional), tuple(choices.items()))


def _versions(pins: DebianPins | None) -> dict[str, str]:
    return {pin.name: pin.version for pin in (*pins.packages, *pins.optional)} if pins else {}
