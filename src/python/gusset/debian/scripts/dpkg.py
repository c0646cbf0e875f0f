"""dpkg's own programs, as scripts use them."""

import operator
from dataclasses import replace

from gusset.debian import control
from gusset.debian.scripts import files
from gusset.debian.scripts.calls import Call
from gusset.debian.tree import Tree

_DIVERSIONS = "var/lib/dpkg/diversions"
_SIGNS = {"<<": "lt", "<=": "le", "=": "eq", ">=": "ge", ">>": "gt"}


def dpkg(call: Call) -> bool:
    match [word for word in call.arguments if word != "--"]:
        case ["--compare-versions", first, relation, second]:
            order = control.compare_versions(first, second)
            if not (first and second):  # No version is the oldest, or with "-nl" the newest.
                order = (bool(first) - bool(second)) * (-1 if relation.endswith("-nl") else 1)
            return bool(getattr(operator, _SIGNS.get(relation, relation[:2]))(order, 0))
        case ["--print-architecture"]:
            call.print("amd64" if call.tree.find("usr/lib/x86_64-linux-gnu/libc.so.6") else "arm64")
            return True
    raise ValueError(call.arguments)


def statoverride(call: Call) -> bool:
    options, operands = call.options("", "list add update remove quiet force force-all")
    if "add" in options and "update" in options:
        user, group, mode, path = operands
        files.chown(replace(call, arguments=[f"{user}:{group}", path]))
        files.chmod(replace(call, arguments=[mode, path]))
    return "list" not in options


def divert(call: Call) -> None:
    actions = "add remove list listpackage truename"
    options, (path,) = call.options("", f"{actions} rename no-rename quiet local package= divert=")
    tree, known = call.tree, diversions(call.tree)
    if options.keys() & {"list", "listpackage"}:
        call.stdout.write(f"{known[path][1]}\n" if path in known else "")
    elif "truename" in options:
        call.print(known.get(path, [path])[0])
    elif "remove" in options:
        known.pop(path, None)
    else:
        package = ":" if "local" in options else options.get("package", call.package)
        known[path] = options.get("divert", f"{path}.distrib"), package
        if "rename" in options and tree.find(path, follow=False):
            files.mv(replace(call, arguments=[path, known[path][0]]))
    tree.write(_DIVERSIONS, "".join(f"{at}\n{to}\n{by}\n" for at, (to, by) in known.items()))


def diversions(tree: Tree) -> dict[str, tuple[str, str]]:
    """Return where other packages' files go instead, and which package said so, by path."""
    lines = tree.text(_DIVERSIONS).splitlines() if tree.find(_DIVERSIONS) else []
    return dict(zip(lines[::3], zip(lines[1::3], lines[2::3])))


def ucf(call: Call) -> None:
    options, operands = call.options("p", "three-way debconf-ok sum-file= src-dir= purge")
    if not options.keys() & {"p", "purge"}:
        files.cp(replace(call, arguments=operands))
