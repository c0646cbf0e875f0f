"""What changed between two locks."""

from __future__ import annotations

from collections.abc import Mapping


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """One line for each name that was added, removed or moved to another version."""
    lines = []
    for name in sorted({*old, *new}):
        if name not in old:
            lines.append(f"+ {name} {new[name]}")
        elif name not in new:
            lines.append(f"- {name} {old[name]}")
        elif old[name] != new[name]:
            lines.append(f"  {name} {old[name]} -> {new[name]}")
    return lines


def report(title: str, old: Mapping[str, str], new: Mapping[str, str]) -> str:
    lines = changes(old, new)
    if not lines:
        return f"{title}: no changes"
    return "\n  ".join([f"{title}: {len(lines)} changed", *lines])
