"""Describing a bump for its pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from packaging.version import Version

from gusset.errors import GussetError
from gusset.files import size_text
from gusset.model.platforms import host_platform
from gusset.model.queries import SizesRequest
from gusset.model.stacks.pins import Package
from gusset.model.stacks.slices import Slicer
from gusset.model.tests.results import Outcome
from gusset.quoting import block, cell, code, first_few, table
from gusset.stacks.sizes import measure
from gusset.store.context import Context
from gusset.upgrades import history, pins
from gusset.upgrades.bumping import Bump, Held
from gusset.upgrades.pins import Change, Pin, PinKind

# GitHub refuses a description of more than 65,536 characters.
LIMIT = 60_000
_LISTED = 10


def headline(bumps: Sequence[Bump]) -> str:
    moved = sum(len({change.name for change in bump.kept if change.new}) for bump in bumps)
    unverified = sum(len(bump.unverified) for bump in bumps)
    held = sum(len(held.names) for bump in bumps for held in bump.held)
    failed = sum(len(bump.stacks) for bump in bumps if bump.error)
    if not (held or failed or any(bump.kept for bump in bumps)):
        return "Nothing moved: the locks are up to date."
    counts = f"{moved - unverified} verified, {unverified} unverified, {held} held back"
    unlocked = f" Stacks that could not be locked: {failed}." if failed else ""
    return f"Upgrades: {counts}.{unlocked}"


def describe(context: Context, bumps: Sequence[Bump]) -> str:
    """Write the description. If it is too long, drop its logs and commits, and then its end."""
    parts = [headline(bumps), *(part for bump in bumps for part in _family(context, bump))]
    if sum(len(part) + 2 for part in parts) > LIMIT:
        parts = [part for part in parts if not part.startswith("<details>")]
    fitting = sum(end <= LIMIT for end in accumulate(len(part) + 2 for part in parts))
    if fitting < len(parts):
        parts[fitting:] = ["The rest did not fit; see the diff."]
    return "\n\n".join(parts) + "\n"


def _family(context: Context, bump: Bump) -> Iterator[str]:
    if not (bump.kept or bump.held or bump.error):
        return
    yield f"## {_names(stack.name for stack in bump.stacks)}"
    if bump.error:
        yield "Not bumped, because locking failed:"
        yield block(bump.error)
    if bump.held:
        yield "### Held back"
    for held in bump.held:
        yield from _held(held)
    present = [change for change in bump.kept if change.new]
    if verified := [change for change in present if change.name not in bump.unverified]:
        yield "### Upgraded"
        yield _table(bump, verified)
    if unverified := [change for change in present if change.name in bump.unverified]:
        yield "### Unverified"
        yield "These are in the new locks, but this run cannot say that they work."
        yield _table(bump, unverified)
    if older := sorted({change.name for change in present if _is_a_step_back(change)}):
        yield f"Moved back, to suit a related stack or another package: {_names(older)}."
    if removed := sorted({f"{c.name} {_version(c.old)}" for c in bump.kept if not c.new}):
        yield f"No longer needed: {_names(removed)}."
    sources = {change.name: change for change in bump.kept if change.pin.kind is PinKind.GIT}
    for change in sources.values():
        yield from _commits(context, bump, change)
    if sizes := list(_sizes(context, bump)):
        yield "### Size change"
        yield "\n".join(["| Stack | Platform | Download |", "|---|---|---|", *sizes])
    yield from _tests(bump)


def _is_a_step_back(change: Change) -> bool:
    old, new = change.versions
    return change.pin.kind is PinKind.PACKAGE and bool(old) and Version(new) < Version(old)


def _names(names: Iterable[str]) -> str:
    return ", ".join(map(code, names))


def _version(pin: Pin | None) -> str:
    if not pin:
        return "none"
    return pin.version[:12] if pin.kind is PinKind.GIT else pin.version or "none"


def _from_and_to(change: Change) -> tuple[str, str]:
    old, new = _version(change.old), _version(change.new)
    if old == new:
        new += " (other libraries)" if change.pin.kind is PinKind.PYTHON else " (other patches)"
    return old, new


def _details(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _held(held: Held) -> Iterator[str]:
    steps = dict.fromkeys(
        f"{change.name} {' -> '.join(_from_and_to(change))}" for change in held.changes
    )
    subject = _names(steps or held.names)
    if held.lock_error:
        yield f"{subject} could not be locked:"
        yield block(held.lock_error)
        return
    subject += f", which needs {_names(held.requires)}," if held.requires else ""
    subject += f", together with the new {_names(held.only_with)}," if held.only_with else ""
    lines = []
    for batch, result in held.breaks.items():
        line = f"- {code(batch.name)}"
        if result.failed:
            line += f": {first_few(list(map(code, result.failed)), 3)}"
        if result.outcome is Outcome.NO_RESULT:
            line += ": its environment could not be built"
        lines.append(line)
    yield first_few([f"{subject} breaks:", *lines], 1 + _LISTED, "\n", "\n- ")
    if first := next(iter(held.breaks.values()), None):
        yield _details("The first failure", block(first.log))


def _table(bump: Bump, changes: Sequence[Change]) -> str:
    stacks: dict[tuple[str, ...], dict[str, None]] = {}
    for change in changes:
        stacks.setdefault((change.name, *_from_and_to(change)), {})[change.stack] = None
    rows = []
    for (name, old, new), names in sorted(stacks.items()):
        row = {"Package": cell(name), "From": cell(old), "To": cell(new)}
        if len(bump.stacks) > 1:
            row["Stacks"] = ", ".join(map(cell, names))
        if name in bump.unverified:
            row["Why"] = bump.unverified[name]
        rows.append(row)
    return table(list(rows[0]), (row.values() for row in rows))


def _commits(context: Context, bump: Bump, change: Change) -> Iterator[str]:
    old, new = change.versions
    if not (old and new) or old == new:
        return
    span = f"{code(change.name)} {code(f'{old[:12]}..{new[:12]}')}"
    try:
        mirror = history.mirror(context, bump.stacks, change.name, old, new)
        commits = history.commits(mirror.git, old, new)
    except GussetError:
        yield f"{span}: upstream no longer has the old commit."
        return
    on_github = re.fullmatch(r"(https://github\.com/[\w.-]+/[\w.-]+?)(\.git)?/?", mirror.url)
    link = f" ([compare]({on_github[1]}/compare/{old}...{new}))" if on_github else ""
    yield f"{span}: {len(commits)} commit{'' if len(commits) == 1 else 's'}{link}."
    lines = [f"- {code(f'{commit.hash[:12]} {commit.subject}')}" for commit in reversed(commits)]
    if lines:
        yield _details("The latest commits", "\n".join(lines[: 2 * _LISTED]))


def _sizes(context: Context, bump: Bump) -> Iterator[str]:
    """Yield a row of the change in size of what ships. Only files that differ are looked up."""
    for stack in bump.stacks:
        for platform in pins.platforms(stack, bump.new[stack.name]):
            old, new = (
                _shipped_by_hash(pins.packages(stack, locks[stack.name], platform).values())
                for locks in (bump.old, bump.new)
            )
            changed = [pin for key, pin in (old | new).items() if (key in old) != (key in new)]
            if not changed:
                continue
            sizes = [size.bytes for size in measure(context, SizesRequest(tuple(changed)))]
            total = sum(n if pin.sha256 in new else -n for pin, n in zip(changed, sizes) if n)
            unknown = f", and {sizes.count(None)} files of unknown size" if None in sizes else ""
            change = f"{'-' if total < 0 else '+'}{size_text(abs(total))}{unknown}"
            yield f"| {cell(stack.name)} | {platform.name} | {change} |"


def _shipped_by_hash(packages: Iterable[Package]) -> dict[str, Package]:
    return {pin.sha256: pin for pin in Slicer(packages).shipped() if not pin.source}


def _tests(bump: Bump) -> Iterator[str]:
    if bump.kept:
        passed = sum(result.outcome is Outcome.PASSED for result in bump.results.values())
        yield "### Tests"
        total = sum(result.outcome is not Outcome.NO_CASES for result in bump.results.values())
        yield f"{passed} of {total} affected tests passed, on {host_platform().name}."
    tests: dict[Outcome, list[str]] = {outcome: [] for outcome in Outcome}
    for batch, result in bump.results.items():
        if batch not in bump.first_built:
            why = "" if result.ran else f": {code(result.log[:300])}"
            tests[result.outcome].append(code(batch.name) + why)
    sections = {
        "Already failing with the old locks, so no upgrade is blamed:": tests[Outcome.FAILED],
        "Not run, so neither passed nor failed:": tests[Outcome.NOT_RUN],
        "Not run, because their environment could not be built:": tests[Outcome.NO_RESULT],
        "Failing, but they could not be built with the old locks, so nothing is blamed:": [
            code(batch.name) for batch in bump.first_built
        ],
        "Flaky, since they both failed and passed with the same locks:": [
            code(batch.name) for batch in bump.flaky
        ],
    }
    yield from ("\n- ".join([heading, *items]) for heading, items in sections.items() if items)
