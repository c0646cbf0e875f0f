"""Poetry's own way to write a requirement, turned into the standard one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from gusset.errors import GussetError

_CONSTRAINT = re.compile(r"(\^|~=|~|[<>!=]=?)?\s*v?(\*|\d[\w.*+!-]*)")


def variants(path: str, name: str, declared: Any) -> list[dict[str, Any]]:
    """Give a dependency as a list of tables, the most general of Poetry's three forms."""
    listed = declared if isinstance(declared, list) else [declared]
    tables = [{"version": item} if isinstance(item, str) else item for item in listed]
    if not all(isinstance(table, dict) for table in tables):
        raise GussetError(f"{path}: the dependency {name} is no string or table. Correct it.")
    return tables


def requirements(path: str, name: str, declared: Any) -> Iterator[str]:
    for table in variants(path, name, declared):
        extras = f"[{','.join(table['extras'])}]" if table.get("extras") else ""
        if url := url_of(table):
            plain = f"{name}{extras} @ {url} "
        else:
            plain = name + extras + specifier(path, str(table.get("version", "*")))
        yield f"{plain}; {condition}" if (condition := marker(path, table)) else plain


def marker(path: str, table: Mapping[str, Any]) -> str:
    return " and ".join(f"({clause})" for clause in _markers(path, table))


def specifier(path: str, constraint: str) -> str:
    """Translate a constraint. Of alternatives, which pip's syntax lacks, the last is taken."""
    return ",".join(map("".join, _clauses(path, constraint.replace("||", "|").split("|")[-1])))


def url_of(table: Mapping[str, Any]) -> str:
    """Spell the address of a dependency, or of one of uv's sources, as a requirement has it."""
    if "git" not in table:
        return str(table.get("url", ""))
    url = re.sub(r"^([\w.-]+@[^:/]+):", r"ssh://\1/", table["git"]).removeprefix("git+")
    ref = table.get("rev") or table.get("tag") or table.get("branch")
    subdirectory = table.get("subdirectory")
    at = f"@{ref}" if ref else ""
    fragment = f"#subdirectory={subdirectory}" if subdirectory else ""
    return f"git+{url}{at}{fragment}"


def _markers(path: str, table: Mapping[str, Any]) -> Iterator[str]:
    if "markers" in table:
        yield table["markers"]
    if "platform" in table:
        yield f'sys_platform == "{table["platform"]}"'
    alternatives = [
        " and ".join(
            f"{'python_full_version' if version.count('.') > 1 else 'python_version'} "
            f'{operator} "{version}"'
            for operator, version in _clauses(path, alternative)
        )
        for alternative in re.split(r"\|+", str(table.get("python", "*")))
    ]
    if all(alternatives):
        yield " or ".join(alternatives)


def _clauses(path: str, constraint: str) -> Iterator[tuple[str, str]]:
    if _CONSTRAINT.sub("", constraint).strip(", "):
        raise GussetError(f"{path}: {constraint!r} is not a version constraint. Correct it.")
    for operator, version in _CONSTRAINT.findall(constraint):
        if operator in ("^", "~"):
            numbers = list(map(int, re.split(r"[^\d.]", version)[0].strip(".").split(".")))
            if operator == "^":  # The first number that is not 0 stays as it is.
                kept = next((n for n, number in enumerate(numbers) if number), len(numbers) - 1)
            else:
                kept = min(1, len(numbers) - 1)
            yield ">=", version
            yield "<", ".".join(map(str, [*numbers[:kept], numbers[kept] + 1]))
        elif version != "*":
            yield "==" if operator in ("", "=") else operator, version
