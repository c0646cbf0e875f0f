"""dpkg's records of what is installed, which scanners and a later `apt-get install` read."""

from collections import defaultdict
from collections.abc import Sequence
from hashlib import md5

from gusset.debian.debs import Unpacked
from gusset.debian.tree import Tree

_ROOT = "var/lib/dpkg"


def write(tree: Tree, installed: Sequence[Unpacked], new: Sequence[Unpacked]) -> None:
    for directory in ("info", "triggers", "updates"):
        tree.make_directories(f"{_ROOT}/{directory}")
    for package in new:
        stem = f"{_ROOT}/info/{package.qualified_name}"
        paths = (f"/{entry.path}\n" for entry in package.files)
        tree.write(f"{stem}.list", "".join(paths))
        for name, entry in package.control.items():
            if name != "control":
                tree.put(f"{stem}.{name}", entry)
    ordered = sorted(installed, key=lambda package: package.name)
    records = defaultdict(str, {"info/format": "1\n", "triggers/Unincorp": "", "available": ""})
    for package in ordered:
        records["status"] += _status(package)
        for directive, trigger in package.interests():
            suffix = "/noawait" if directive.endswith("-noawait") else ""
            name, start = ("File", f"{trigger} ") if trigger.startswith("/") else (trigger, "")
            records[f"triggers/{name}"] += f"{start}{package.qualified_name}{suffix}\n"
    for path, text in records.items():
        tree.write(f"{_ROOT}/{path}", text)


def _status(package: Unpacked) -> str:
    first, _, rest = package.text("control").strip().partition("\n")
    listed = package.text("conffiles").splitlines()
    own = (entry for entry in package.files if f"/{entry.path}" in listed)
    contents = {f"/{entry.path}": b"".join(entry.content()) for entry in own}
    sums = [f" {path} {md5(c, usedforsecurity=False).hexdigest()}" for path, c in contents.items()]
    conffiles = ["Conffiles:", *sums] if sums else []
    return "\n".join([first, "Status: install ok installed", *conffiles, rest, "", ""])
