"""The programs that scripts change files with."""

import posixpath
import re
import tarfile
from collections.abc import Iterator
from dataclasses import replace

from gusset.debian.scripts import accounts
from gusset.debian.scripts.calls import Call
from gusset.layers.layer import Entry

_WHO = {"u": 0o4700, "g": 0o2070, "o": 0o1007, "a": 0o7777}
_BITS = {"r": 0o444, "w": 0o222, "x": 0o111, "s": 0o6000, "t": 0o1000}


def mkdir(call: Call) -> None:
    options, operands = call.options("pm:vZ", "parents mode=")
    mode = options.get("m") or options.get("mode")
    for path in map(call.path, operands):
        can_be_made = call.tree.is_directory(f"{path}/..") and not call.tree.find(path)
        if not (can_be_made or options.keys() & {"p", "parents"}):
            raise OSError(path)
        call.tree.make_directories(path, _mode(mode, 0o777) if mode else 0o777 & ~call.umask)


def rmdir(call: Call) -> bool:
    options, operands = call.options("p", "parents ignore-fail-on-non-empty")
    empty = [path for path in map(call.path, operands) if not call.tree.below(path)]
    for path in empty:
        call.tree.remove(path)
    return len(empty) == len(operands) or "ignore-fail-on-non-empty" in options


def rm(call: Call) -> None:
    options, operands = call.options("frRv", "force")
    for path in map(call.path, filter(None, operands)):
        entry = call.tree.find(path, follow=False)
        if entry and entry.kind == tarfile.DIRTYPE and not options.keys() & {"r", "R"}:
            raise IsADirectoryError(path)
        if entry or not options.keys() & {"f", "force"}:
            call.tree.remove(path)


def ln(call: Call) -> None:
    options, operands = call.options("sfnTv", "symbolic force")
    for source, path in _destinations(call, operands, follow=not options.keys() & {"n", "T"}):
        if call.tree.find(path, follow=False) and not options.keys() & {"f", "force"}:
            raise FileExistsError(path)
        call.tree.link(path, source if options.keys() & {"s", "symbolic"} else call.path(source))


def cp(call: Call) -> None:
    options, operands = call.options("adfprRvZ")
    for source, path in _destinations(call, operands):
        _copy(call, source, path, follow=not options.keys() & {"a", "d", "r", "R"})


def mv(call: Call) -> None:
    for source, path in _destinations(call, call.options("fvZ")[1]):
        _copy(call, source, path, follow=False)
        call.tree.remove(call.path(source))


def install(call: Call) -> None:
    options, operands = call.options("dm:o:g:pv")
    if "d" in options:
        paths = list(map(call.path, operands))
        for path in paths:
            call.tree.make_directories(path)
    else:
        paths = [path for _, path in _destinations(call, operands)]
        for source, path in zip(operands, paths):
            _copy(call, source, path, follow=True)
    chmod(replace(call, arguments=[options.get("m", "755"), *paths]))
    chown(replace(call, arguments=[f"{options.get('o', '')}:{options.get('g', '')}", *paths]))


def touch(call: Call) -> None:
    for path in map(call.path, call.options()[1]):
        if not call.tree.find(path):
            call.tree.write(path, "", 0o666 & ~call.umask)


def mktemp(call: Call) -> None:
    """Make a file or directory in /tmp, which is emptied once all scripts have run."""
    path = f"/tmp/tmp.{len(call.tree.entries)}"
    is_directory = "d" in call.options("dtq", "tmpdir")[0]
    call.tree.put(path, Entry.directory(path, 0o700) if is_directory else Entry(path, mode=0o600))
    call.print(path)


def chmod(call: Call) -> None:
    options, (mode, *operands) = call.options("Rf")
    for entry in _entries_at(call, operands, "R" in options):
        if entry.kind != tarfile.SYMTYPE:
            call.tree.put(entry.path, replace(entry, mode=_mode(mode, entry.mode)))


def chown(call: Call) -> None:
    options, (owner, *operands) = call.options("Rf")
    user, _, group = owner.partition(":")
    for entry in _entries_at(call, operands, "R" in options):
        uid = accounts.number(call.tree, "passwd", user) if user else entry.owner[0]
        gid = accounts.number(call.tree, "group", group) if group else entry.owner[1]
        call.tree.put(entry.path, replace(entry, owner=(uid, gid)))


def chgrp(call: Call) -> None:
    options, (group, *operands) = call.options("Rf")
    chown(replace(call, arguments=[*(f"-{flag}" for flag in options), f":{group}", *operands]))


def readlink(call: Call) -> bool:
    options, (operand,) = call.options("efmq")
    path = call.path(operand)
    if options.keys() & {"e", "f", "m"}:
        call.print(f"/{call.tree.get(path).path if 'e' in options else call.tree.resolve(path)}")
        return True
    target = call.tree.get(path, follow=False).target
    call.stdout.write(target and f"{target}\n")
    return bool(target)


def realpath(call: Call) -> None:
    options, (operand,) = call.options("ms")
    path = call.path(operand)
    call.print(posixpath.normpath(path) if "s" in options else f"/{call.tree.resolve(path)}")


def stat(call: Call) -> None:
    options, (operand,) = call.options("Lc:")
    entry = call.tree.get(call.path(operand), follow="L" in options)
    values = {"a": f"{entry.mode:o}", "u": entry.owner[0], "g": entry.owner[1], "d": 1, "i": 1}
    call.print(re.sub("%(.)", lambda letter: str(values[letter[1]]), options["c"]))


def cmp(call: Call) -> bool:
    first, second = map(call.path, call.options("s", "quiet silent")[1])
    return call.tree.read(first) == call.tree.read(second)


def _destinations(call: Call, operands: list[str], follow: bool = True) -> list[tuple[str, str]]:
    *sources, last = operands if operands[1:] else [*operands, "."]
    entry = call.tree.find(call.path(last), follow)
    if entry and entry.kind == tarfile.DIRTYPE:
        return [(path, f"/{entry.path}/{posixpath.basename(path.rstrip('/'))}") for path in sources]
    return [(path, call.path(last)) for path in sources]


def _copy(call: Call, source: str, path: str, follow: bool) -> None:
    entry = call.tree.get(call.path(source), follow)
    names = call.tree.below(entry.path) if entry.kind == tarfile.DIRTYPE else []
    call.tree.put(path, entry)
    for name in names:
        call.tree.put(f"{path}/{name}", call.tree.entries[f"{entry.path}/{name}"])


def _entries_at(call: Call, operands: list[str], recursive: bool) -> Iterator[Entry]:
    for entry in (call.tree.get(call.path(operand)) for operand in operands):
        yield entry
        for name in call.tree.below(entry.path) if recursive else ():
            yield call.tree.entries[f"{entry.path}/{name}"]


def _mode(text: str, mode: int) -> int:
    if text.isdecimal():
        return int(text, 8)
    for clause in text.split(","):
        who, sign, letters = re.split("([-+=])", clause)
        mask = sum({_WHO[letter] for letter in ("a" if "a" in who or not who else who)})
        bits = mask & sum({_BITS[letter] for letter in letters})
        mode = {"+": mode | bits, "-": mode & ~bits, "=": mode & ~mask | bits}[sign]
    return mode
