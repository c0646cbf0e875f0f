"""The programs that scripts make and search text with."""

import posixpath
import re

from gusset.debian.scripts.calls import Call

_CLASSES = {"space": r"\s", "blank": r" \t", "digit": "0-9", "alnum": "A-Za-z0-9"}


def echo(call: Call) -> None:
    ends_line = call.arguments[:1] != ["-n"]
    words = call.arguments if ends_line else call.arguments[1:]
    print(*map(_unescaped, words), end="\n" if ends_line else "", file=call.stdout)


def printf(call: Call) -> None:
    template, *values = call.arguments
    template = _unescaped(template).replace("%d", "%s")
    count = template.count("%s")
    for start in range(0, len(values) or 1, count) if count else [0]:
        call.stdout.write(template % tuple([*values[start:], *[""] * count][:count]))


def cat(call: Call) -> None:
    call.stdout.write(_input(call, call.options()[1]))


def grep(call: Call) -> bool:
    options, operands = call.options("EFe:iqsvwx", "quiet")
    pattern = options["e"] if "e" in options else operands.pop(0)
    pattern = re.escape(pattern) if "F" in options else _regex(pattern, "E" in options)
    edge = r"\b" if "w" in options else ""
    compiled = _compiled(f"{edge}(?:{pattern}){edge}", re.I if "i" in options else 0)
    search = compiled.fullmatch if "x" in options else compiled.search
    lines = _input(call, operands).splitlines()
    found = [line for line in lines if bool(search(line)) != ("v" in options)]
    if not options.keys() & {"q", "quiet"}:
        call.stdout.writelines(f"{line}\n" for line in found)
    return bool(found)


def basename(call: Call) -> None:
    path, *suffix = call.arguments
    call.print(posixpath.basename(path.rstrip("/")).removesuffix("".join(suffix)))


def dirname(call: Call) -> None:
    (path,) = call.arguments
    call.print(posixpath.dirname(path) or ".")


def _input(call: Call, operands: list[str]) -> str:
    if not operands:
        return call.stdin.read()
    return "".join(call.tree.text(call.path(operand)) for operand in operands)


def _unescaped(text: str) -> str:
    return re.sub(r"\\([nt\\])", lambda found: {"n": "\n", "t": "\t"}.get(found[1], "\\"), text)


def _regex(pattern: str, extended: bool) -> str:
    """Translate a POSIX expression. In a basic one, a backslash is what makes `(` special."""
    if not extended:
        pattern = re.sub(r"(\\?)([(){}|+?])", lambda m: m[2] if m[1] else f"\\{m[2]}", pattern)
    return re.sub(r"\[:(\w+):]", lambda found: _CLASSES[found[1]], pattern)


def _compiled(pattern: str, flags: int) -> re.Pattern[str]:
    try:
        return re.compile(pattern, flags)
    except re.error:
        raise ValueError(pattern) from None
