"""The programs that keep /etc/passwd and /etc/group."""

from dataclasses import replace

from gusset.debian.scripts.calls import Call
from gusset.debian.tree import Tree
from gusset.layers.layer import MODIFIED, Entry

_SYSTEM_NUMBERS = range(100, 1000)
_NO_GROUP = 65534
_DAY = MODIFIED // 86_400
_QUIET = "system quiet force-badname allow-bad-names"


def number(tree: Tree, database: str, name: str) -> int:
    if name.isdecimal():
        return int(name)
    if row := _find(tree, database, name):
        return int(row[2])
    raise OSError(f"/etc/{database} has no {name}")


def getent(call: Call) -> bool:
    database, key = call.arguments
    row = _find(call.tree, database, key)
    call.stdout.write(f"{':'.join(row)}\n" if row else "")
    return bool(row)


def addgroup(call: Call) -> None:
    options, names = call.options("g:rf", f"{_QUIET} gid= group")
    if names[1:]:
        _join(call.tree, *names)
    else:
        _add_group(call.tree, names[0], options.get("g") or options.get("gid"))


def adduser(call: Call) -> None:
    flags = "group no-create-home disabled-password disabled-login"
    options, names = call.options("", f"{_QUIET} {flags} home= shell= ingroup= gecos= comment=")
    tree, name = call.tree, names[0]
    if names[1:]:
        return _join(tree, *names)
    if _find(tree, "passwd", name):
        return None
    if "group" in options:
        _add_group(tree, name, None)
    group = name if "group" in options else options.get("ingroup", str(_NO_GROUP))
    owner = _unused(tree, "passwd"), number(tree, "group", group)
    home, shell = options.get("home", "/nonexistent"), options.get("shell", "/usr/sbin/nologin")
    comment = options.get("gecos") or options.get("comment")
    _append(tree, "passwd", name, "x", *owner, f"{comment},,," if comment else "", home, shell)
    _append(tree, "shadow", name, "!", _DAY, *[""] * 6)
    if home != "/nonexistent" and "no-create-home" not in options and not tree.find(home):
        tree.make_directories(home)
        tree.put(home, replace(tree.get(home), owner=owner))
    return None


def shadowconfig(call: Call) -> None:
    tree = call.tree
    for shadow in ("shadow", "gshadow"):
        tree.put(f"etc/{shadow}", Entry("", mode=0o640, owner=(0, number(tree, "group", "shadow"))))
    for database in ("passwd", "group"):
        rows = _rows(tree, database)
        _save(tree, database, [[name, "x", *rest] for name, _, *rest in rows])
    for name, *_ in _rows(tree, "passwd"):
        _append(tree, "shadow", name, "*", _DAY, 0, 99999, 7, "", "", "")
    for name, *_, members in _rows(tree, "group"):
        _append(tree, "gshadow", name, "*", "", members)


def _add_group(tree: Tree, name: str, gid: str | None) -> None:
    if not _find(tree, "group", name):
        _append(tree, "group", name, "x", gid or _unused(tree, "group"), "")
        _append(tree, "gshadow", name, "!", "", "")


def _join(tree: Tree, user: str, group: str) -> None:
    rows = _rows(tree, "group")
    for row in (row for row in rows if row[0] == group):
        row[3] = ",".join(dict.fromkeys(filter(None, [*row[3].split(","), user])))
    _save(tree, "group", rows)


def _unused(tree: Tree, database: str) -> int:
    return next(free for free in _SYSTEM_NUMBERS if not _find(tree, database, str(free)))


def _find(tree: Tree, database: str, key: str) -> list[str] | None:
    return next((row for row in _rows(tree, database) if key in (row[0], row[2])), None)


def _rows(tree: Tree, database: str) -> list[list[str]]:
    return [line.split(":") for line in tree.text(f"etc/{database}").splitlines()]


def _save(tree: Tree, database: str, rows: list[list[str]]) -> None:
    tree.write(f"etc/{database}", "".join(f"{':'.join(row)}\n" for row in rows))


def _append(tree: Tree, database: str, *fields: object) -> None:
    if tree.find(f"etc/{database}"):
        _save(tree, database, [*_rows(tree, database), list(map(str, fields))])
