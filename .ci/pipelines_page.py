"""Copies BUILD targets and their line counts into docs/pipelines.md. With --check, only compares.

Each section of the page names its targets in a comment. They are shown with the constants, stacks
and images that they use.
"""

import ast
import re
import sys
from functools import cache
from pathlib import Path

PAGE = Path("docs/pipelines.md")
SECTION = re.compile(r"(<!-- targets: (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)
FOLLOWED = ("3rdparty", "images")


@cache
def statements(directory):
    """The source and tree of each target and constant in a directory's BUILD files, by name."""
    text, found = "".join(map(Path.read_text, sorted(Path(directory).glob("BUILD*")))), {}
    for node in ast.parse(text).body:
        if not isinstance(node, (ast.Assign, ast.Expr)):
            sys.exit(f"{PAGE} cannot quote a loop in {directory}'s BUILD files. Write it out.")
        if isinstance(node, ast.Assign):
            name = node.targets[0].id
        else:
            given = [each.value.value for each in node.value.keywords if each.arg == "name"]
            name = given[0] if given else Path(directory).name
        if not ast.unparse(node).startswith("__defaults__"):
            found[name] = (ast.get_source_segment(text, node), node)
    return found


def closure(addresses):
    found, pending = set(), [tuple(address.split(":")) for address in addresses]
    while pending:
        directory, name = item = pending.pop()
        if item in found:
            continue
        if name not in statements(directory):
            sys.exit(f"{PAGE} names {directory}:{name}, which is gone. Edit its comment there.")
        found.add(item)
        for node in ast.walk(statements(directory)[name][1]):
            if isinstance(node, ast.Name) and node.id in statements(directory):
                pending.append((directory, node.id))
            elif isinstance(node, ast.Constant) and ":" in str(node.value):
                place, _, other = node.value.partition(":")
                if (place := place or directory) in FOLLOWED and other in statements(place):
                    pending.append((place, other))
    return sorted(found, key=lambda item: (item[0], statements(item[0])[item[1]][1].lineno))


def lines(items):
    return sum(statements(directory)[name][0].count("\n") + 1 for directory, name in items)


def refreshed(page):
    shown = []

    def section(match):
        needed = closure(match[2].split())
        new = [item for item in needed if item not in shown]
        shown.extend(new)
        files = {}
        for directory, name in new:
            files.setdefault(directory, []).append(statements(directory)[name][0])
        code = "\n\n".join(f"# In {d}/\n" + "\n".join(texts) for d, texts in files.items())
        above = lines(needed) - lines(new)
        count = f"**{lines(needed)} lines**" + (
            f", of which {above} are shown above" if above else ""
        )
        return f"{match[1]}{count}.\n\n```python\n{code}\n```\n{match[3]}"

    page = SECTION.sub(section, page)
    return re.sub(r"\d+(?= lines of BUILD files)", str(lines(shown)), page)


if __name__ == "__main__":
    old = PAGE.read_text()
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(refreshed(old))
    elif refreshed(old) != old:
        sys.exit(f"{PAGE} is out of date. Run: python3 {sys.argv[0]}")
