"""The pull request's description of a bump."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from gusset.errors import GussetError
from gusset.platforms import host_platform
from gusset.quoting import block, cell, code
from gusset.stacks.slices import Slicer
from gusset.store import parallel
from gusset.store.fetch import Fetcher
from gusset.store.pins import Package
from gusset.store.progress import size_text
from gusset.upgrades import history, pins
from gusset.upgrades.bumping import Bump, Held
from gusset.upgrades.pins import GIT, PYTHON, Move, Pin
from gusset.upgrades.results import FAILED, NOT_RUN, PASSED, UNBUILDABLE

# GitHub refuses a description of more than 65,536 characters.
LIMIT = 60_000
_LISTED = 10


def headline(bumps: Sequence[Bump]) -> str:
    moved = sum(len({move.name for move in bump.kept if move.new}) for bump in bumps)
    unverified = sum(len(bump.unverified) for bump in bumps)
    held = sum(len(each.names) for bump in bumps for each in bump.held)
    failed = sum(len(bump.stacks) for bump in bumps if bump.error)
    if not (held or failed or any(bump.kept for bump in bumps)):
        return "Nothing moved: the locks are up to date."
    counts = f"{moved - unverified} verified, {unverified} unverified, {held} held back"
    return f"Upgrades: {counts}." + (
        f" Stacks that could not be locked: {failed}." if failed else ""
    )


def describe(fetcher: Fetcher, bumps: Sequence[Bump]) -> str:
    """If it would be too long, logs and lists of commits go first, and then the end."""
    parts = [headline(bumps), *(part for bump in bumps for part in _family(fetcher, bump))]
    if sum(len(part) + 2 for part in parts) > LIMIT:
        parts = [part for part in parts if not part.startswith("<details>")]
    cut = False
    while sum(len(part) + 2 for part in parts) > LIMIT:
        cut = bool(parts.pop())
    return "\n\n".join([*parts, *(["The rest did not fit; see the diff."] if cut else [])]) + "\n"


def _family(fetcher: Fetcher, bump: Bump) -> Iterator[str]:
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
    present = [move for move in bump.kept if move.new]
    if verified := [move for move in present if move.name not in bump.unverified]:
        yield "### Upgraded"
        yield _table(bump, verified)
    if unverified := [move for move in present if move.name in bump.unverified]:
        yield "### Unverified"
        yield "These are in the new locks, but this run cannot say that they work."
        yield _table(bump, unverified)
    if removed := sorted({f"{m.name} {_version(m.old)}" for m in bump.kept if not m.new}):
        yield f"No longer needed: {_names(removed)}."
    for move in {move.name: move for move in bump.kept if move.kind == GIT}.values():
        yield from _commits(fetcher, bump, move)
    if sizes := list(_sizes(fetcher, bump)):
        yield "### Size change"
        yield "\n".join(["| Stack | Platform | Download |", "|---|---|---|", *sizes])
    yield from _tests(bump)


def _names(names: Iterable[str]) -> str:
    return ", ".join(map(code, names))


def _version(pin: Pin | None) -> str:
    if not pin:
        return "none"
    return pin.version[:12] if pin.kind == GIT else pin.version or "none"


def _step(move: Move) -> tuple[str, str]:
    old, new = _version(move.old), _version(move.new)
    if old == new:
        new += " (other libraries)" if move.kind == PYTHON else " (other patches)"
    return old, new


def _details(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _held(held: Held) -> Iterator[str]:
    steps = dict.fromkeys(f"{move.name} {' -> '.join(_step(move))}" for move in held.moves)
    subject = _names(steps or held.names)
    if held.refusal:
        yield f"{subject} could not be locked:"
        yield block(held.refusal)
        return
    subject += f", which needs {_names(held.requires)}," if held.requires else ""
    subject += f", together with the new {_names(held.only_with)}," if held.only_with else ""
    lines = []
    for suite, result in list(held.breaks.items())[:_LISTED]:
        detail = f": {_names(result.failed[:3])}" if result.failed else ""
        detail += f" and {len(result.failed) - 3} more" if result.failed[3:] else ""
        unbuilt = ": its environment could not be built" if result.status == UNBUILDABLE else ""
        lines.append(f"- {code(suite.name)}{detail}{unbuilt}")
    lines += [f"- and {len(held.breaks) - _LISTED} more"] if len(held.breaks) > _LISTED else []
    yield "\n".join([f"{subject} breaks:", *lines])
    for result in list(held.breaks.values())[:1]:
        yield _details("The first failure", block(result.log))


def _table(bump: Bump, moves: Sequence[Move]) -> str:
    rows: dict[tuple[str, ...], dict[str, None]] = {}
    for move in moves:
        rows.setdefault((move.name, *_step(move)), {})[move.stack] = None
    header = ["Package", "From", "To"]
    header += ["Stacks"] if bump.stacks[1:] else []
    header += ["Why"] if moves[0].name in bump.unverified else []
    lines = [header, ["---"] * len(header)]
    for row, stacks in sorted(rows.items()):
        line = [*map(cell, row), *([", ".join(map(cell, stacks))] if bump.stacks[1:] else [])]
        lines.append(line + ([bump.unverified[row[0]]] if row[0] in bump.unverified else []))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _commits(fetcher: Fetcher, bump: Bump, move: Move) -> Iterator[str]:
    if not (move.old and move.new) or move.old.version == move.new.version:
        return
    old, new = move.old.version, move.new.version
    span = f"{code(move.name)} {code(f'{old[:12]}..{new[:12]}')}"
    try:
        mirror = history.mirror(fetcher, bump.stacks, move.name, old, new)
        commits = history.commits(mirror.git, old, new)
    except GussetError:
        yield f"{span}: upstream no longer has the old commit."
        return
    on_github = re.fullmatch(r"(https://github\.com/[\w.-]+/[\w.-]+?)(\.git)?/?", mirror.url)
    link = f" ([compare]({on_github[1]}/compare/{old}...{new}))" if on_github else ""
    yield f"{span}: {len(commits)} commit{'' if len(commits) == 1 else 's'}{link}."
    lines = [f"- {code(f'{each.hash[:12]} {each.subject}')}" for each in reversed(commits)]
    if lines:
        yield _details("The latest commits", "\n".join(lines[: 2 * _LISTED]))


def _sizes(fetcher: Fetcher, bump: Bump) -> Iterator[str]:
    """Of the wheels and sdists that ship. Only those that differ are asked for."""
    for stack in bump.stacks:
        for platform in pins.platforms(stack, bump.new[stack.name]):
            old, new = (
                _by_hash(pins.packages(stack, locks[stack.name], platform).values())
                for locks in (bump.old, bump.new)
            )
            changed = [pin for key, pin in (old | new).items() if (key in old) != (key in new)]
            if not changed:
                continue
            sizes = list(parallel.each(lambda pin: history.size(fetcher, pin), changed))
            total = sum((n or 0) * (1 if p.sha256 in new else -1) for p, n in zip(changed, sizes))
            unknown = f", and {sizes.count(None)} files of unknown size" if None in sizes else ""
            change = f"{'-' if total < 0 else '+'}{size_text(abs(total))}{unknown}"
            yield f"| {cell(stack.name)} | {platform.name} | {change} |"


def _by_hash(packages: Iterable[Package]) -> dict[str, Package]:
    return {pin.sha256: pin for pin in Slicer(packages).shipped() if not pin.source}


def _tests(bump: Bump) -> Iterator[str]:
    if bump.kept:
        passed = sum(result.status == PASSED for result in bump.results.values())
        yield "### Tests"
        yield f"{passed} of {len(bump.results)} affected tests passed, on {host_platform().name}."
    headings = {
        FAILED: "Already failing with the old locks, so no upgrade is blamed:",
        NOT_RUN: "Not run, so neither passed nor failed:",
        UNBUILDABLE: "Not run, because their environment could not be built:",
    }
    for status, heading in headings.items():
        lines = [
            f"- {code(suite.name)}" + ("" if status == FAILED else f": {code(result.log[:300])}")
            for suite, result in bump.results.items()
            if result.status == status and suite not in bump.first_built
        ]
        if lines:
            yield "\n".join([heading, *lines])
    if bump.first_built:
        heading = "Failing, but they could not be built with the old locks, so nothing is blamed:"
        yield "\n".join([heading, *(f"- {code(suite.name)}" for suite in bump.first_built)])
    if bump.flaky:
        heading = "Flaky, since they both failed and passed with the same locks:"
        yield "\n".join([heading, *(f"- {code(suite.name)}" for suite in bump.flaky)])
