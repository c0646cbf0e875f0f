"""Graphviz's list of plugins, without which `dot` knows no format.

`dot -c` makes it by loading each plugin. The tables that it copies are plain data in their files.
"""

import posixpath
import struct
from collections.abc import Iterator
from itertools import count, takewhile

from gusset.debian.scripts.calls import Call

_APIS = ("render", "layout", "textlayout", "device", "loadimage")
_SECTION = struct.Struct("<4xI8xQQQI20x")
_RELOCATIONS, _SYMBOLS = 4, 11
_API_SIZE, _TYPE_SIZE = 16, 40


def configure(call: Call) -> None:
    tree = call.tree
    for directory in tree.names("usr/lib", "*-linux-gnu"):
        plugins = f"usr/lib/{directory}/graphviz"
        if names := tree.names(plugins, "libgvplugin_*.so.?"):
            paths = (posixpath.join(plugins, name) for name in names)
            blocks = (_Plugin(tree.read(path)).lines(posixpath.basename(path)) for path in paths)
            text = "".join(f"{line}\n" for block in blocks for line in block)
            tree.write(f"{plugins}/config6a", text)


class _Plugin:
    def __init__(self, content: bytes) -> None:
        table, number = struct.unpack_from("<40xQ12xH", content)
        sections = list(_SECTION.iter_unpack(content[table : table + number * _SECTION.size]))
        bodies = [content[at : at + size] for _, _, at, size, _ in sections]
        self._memory = bytearray(max(address + size for _, address, _, size, _ in sections))
        for (kind, address, _, _, link), body in zip(sections, bodies):
            if address:
                self._memory[address : address + len(body)] = body
            if kind == _SYMBOLS:
                symbols, names = list(struct.iter_unpack("<I4xQ8x", body)), bodies[link]
        self._symbols = {names[at : names.index(0, at)].decode(): value for at, value in symbols}
        self._pointers = {
            address: symbols[info >> 32][1] + addend
            for (kind, *_), body in zip(sections, bodies)
            if kind == _RELOCATIONS
            for address, info, addend in struct.iter_unpack("<QQq", body)
        }

    def lines(self, name: str) -> Iterator[str]:
        library = self._symbols[f"{name.removeprefix('lib').partition('.')[0]}_LTX_library"]
        yield f"{name} {self._string(library)} {{"
        for api in self._array(self._pointers[library + 8], _API_SIZE):
            yield f"\t{_APIS[self._integer(api)]} {{"
            for entry in self._array(self._pointers[api + 8], _TYPE_SIZE):
                yield f"\t\t{self._string(entry + 8)} {self._integer(entry + 16)}"
            yield "\t}"
        yield "}"

    def _array(self, start: int, size: int) -> Iterator[int]:
        """Yield the addresses of structs, up to the one whose second field is a null pointer."""
        return takewhile(lambda address: address + 8 in self._pointers, count(start, size))

    def _integer(self, address: int) -> int:
        return int.from_bytes(self._memory[address : address + 4], "little", signed=True)

    def _string(self, pointer: int) -> str:
        start = self._pointers[pointer]
        return self._memory[start : self._memory.index(0, start)].decode()
