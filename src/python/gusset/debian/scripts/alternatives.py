"""The `update-alternatives` program."""

import posixpath
from dataclasses import dataclass, field

from gusset.debian.scripts.calls import Call
from gusset.debian.tree import Tree

_RECORDS = "var/lib/dpkg/alternatives"
_LINKS = "/etc/alternatives"


@dataclass
class _Group:
    links: dict[str, str] = field(default_factory=dict)  # By name, the master link first.
    # For each choice of the master link's target: its priority, and each link's target by name.
    choices: dict[str, tuple[int, dict[str, str]]] = field(default_factory=dict)


def update_alternatives(call: Call) -> None:
    tree = call.tree
    match [word for word in call.arguments if word not in ("--quiet", "--force")]:
        case ["--install", link, name, path, priority, *slaves]:
            tree.get(path)
            group = _read(tree, name)
            group.links |= {name: link, **dict(zip(slaves[2::4], slaves[1::4]))}
            targets = {name: path, **dict(zip(slaves[2::4], slaves[3::4]))}
            group.choices[path] = int(priority), targets
            _write(tree, name, group)
            _choose(tree, name, group)
        case ["--remove", name, path] if path not in _read(tree, name).choices:
            pass
        case ["--remove-all" | "--query" | "--list" | "--display", name]:
            tree.get(f"{_RECORDS}/{name}")
            raise ValueError(name)
        case _:
            raise ValueError(call.arguments)


def _choose(tree: Tree, name: str, group: _Group) -> None:
    current = tree.find(f"{_LINKS}/{name}", follow=False)
    best = max(
        group.choices,
        key=lambda path: (group.choices[path][0], bool(current and current.target == path)),
    )
    for link_name, link in group.links.items():
        target, middle = group.choices[best][1].get(link_name), f"{_LINKS}/{link_name}"
        if target and tree.find(target) and tree.is_directory(posixpath.dirname(link)):
            tree.link(middle, target)
            tree.link(link, middle)
        elif tree.find(middle, follow=False):
            tree.remove(middle)
            tree.remove(link)


def _read(tree: Tree, name: str) -> _Group:
    if not tree.find(f"{_RECORDS}/{name}"):
        return _Group()
    lines = iter(tree.text(f"{_RECORDS}/{name}").splitlines()[1:])
    group = _Group({name: next(lines)})
    for slave in iter(lines.__next__, ""):
        group.links[slave] = next(lines)
    for path in iter(lines.__next__, ""):
        priority, slaves = int(next(lines)), list(group.links)[1:]
        group.choices[path] = priority, {name: path, **dict(zip(slaves, lines))}
    return group


def _write(tree: Tree, name: str, group: _Group) -> None:
    slaves = sorted(group.links.keys() - {name})
    lines = ["auto", group.links[name]]
    lines += [*(line for slave in slaves for line in (slave, group.links[slave])), ""]
    for path, (priority, targets) in sorted(group.choices.items()):
        lines += [path, str(priority), *(targets.get(slave, "") for slave in slaves)]
    tree.write(f"{_RECORDS}/{name}", "\n".join([*lines, "", ""]))
