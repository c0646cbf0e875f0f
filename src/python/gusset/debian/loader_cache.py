"""What `ldconfig` writes: /etc/ld.so.cache, and a link for each library's soname."""

import posixpath
import re
import struct
import tarfile
from collections.abc import Iterator

from gusset.debian.tree import Tree
from gusset.layers import elf
from gusset.layers.layer import Entry

_HEADER = struct.Struct("<20sIIB19x")
_ENTRY = struct.Struct("<iII12x")
_LITTLE_ENDIAN = 2
_FLAGS = {"x86_64-linux-gnu": 0x0303, "aarch64-linux-gnu": 0x0A03}


def write(tree: Tree) -> None:
    flags = next(flags for name, flags in _FLAGS.items() if tree.find(f"lib/{name}/libc.so.6"))
    found = [
        (name, f"{directory}/{name}")
        for directory in _directories(tree)
        for name in _libraries(tree, directory)
    ]
    found.sort(key=lambda library: _order(library[0]), reverse=True)
    table, strings = b"", bytearray()
    start = _HEADER.size + len(found) * _ENTRY.size
    for name, path in found:
        at = start + len(strings)
        strings += f"{path}\0".encode()
        table += _ENTRY.pack(flags, start + len(strings) - len(name.encode()) - 1, at)
    header = _HEADER.pack(b"glibc-ld.so.cache1.1", len(found), len(strings), _LITTLE_ENDIAN)
    tree.put("etc/ld.so.cache", Entry("", header + table + bytes(strings)))


def _directories(tree: Tree) -> list[str]:
    names = tree.names("etc/ld.so.conf.d", "*.conf")
    text = "\n".join(tree.text(f"etc/ld.so.conf.d/{name}") for name in names)
    by_real_path: dict[str, str] = {}
    for directory in [*re.findall(r"(?m)^\s*(/[^\s#]+)", text), "/lib", "/usr/lib"]:
        by_real_path.setdefault(tree.resolve(directory), directory.rstrip("/"))
    return list(by_real_path.values())


def _libraries(tree: Tree, directory: str) -> Iterator[str]:
    """List a directory's libraries by soname, and by the `.so` links that linkers use."""
    seen = set()
    for name in reversed(tree.names(directory, "l[id][b-]*.so*")):
        entry = tree.find(posixpath.join(directory, name))
        is_file = entry and entry.kind == tarfile.REGTYPE
        if library := entry and is_file and elf.Reader().finish(entry.content):
            soname = library.soname or name
            if not tree.find(f"{directory}/{soname}"):
                tree.link(f"{directory}/{soname}", name)
            is_link = tree.get(f"{directory}/{name}", follow=False).target
            key = name if is_link and name.endswith(".so") and soname.startswith(name) else soname
            if key not in seen:
                seen.add(key)
                yield key


def _order(name: str) -> list[tuple[bool, int]]:
    """Sort as the loader's binary search expects: numbers by value, and after all other text."""
    pieces = re.findall(r"(\d+)|(.)", name)
    return [(bool(digits), int(digits) if digits else ord(other)) for digits, other in pieces]
