"""Finding the shared libraries that an image's wheels need and that the image lacks."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from gusset.images.cache import LayerCache
from gusset.layers import elf
from gusset.model import codec
from gusset.model.stacks.pins import Package
from gusset.store.install.wheels import File

NAME = re.compile(r"\.so(\.[\d.]+)?$")
_EXTENSION_MODULE = re.compile(r"\w+\.(cpython-[\w-]+|abi3)\.so")
# Their users check for them and do without: threading layers, and transports for fast networks.
_OPTIONAL = ("libtbb*", "libibverbs.so.*", "librdmacm.so.*", "libmlx5.so.*", "libnccl_ep.so.*")

_OWN_CODE = Package("your", "code", "", "", ())

_Objects = tuple[tuple[str, elf.SharedObject], ...]  # By path in the environment.


@dataclass(frozen=True)
class Missing:
    library: str
    wheel: str
    needed_by: str  # One of the wheel's files.


def _objects_in(files: Sequence[File], readers: Mapping[str, elf.Reader] = {}) -> _Objects:
    named = (file for file in files if NAME.search(file.path))
    found = [(f.path, readers.get(f.path, elf.Reader()).finish(f.content)) for f in named]
    return tuple((name, shared) for name, shared in found if shared)


def _family(package: Package, path: str) -> tuple[Package, str, str]:
    """Group the builds of which a wheel loads one, such as liba_cuda.so and liba_rocm.so."""
    directory, name = posixpath.split(path)
    if _EXTENSION_MODULE.fullmatch(name) or package is _OWN_CODE:
        return package, directory, name
    stem = name.partition(".")[0]
    return package, directory, stem.rpartition("_")[0] or stem


@dataclass(frozen=True)
class Wheels:
    """What wheels' shared objects need. A wheel is opened only if the store has no record of it."""

    cache: LayerCache
    files_of: Callable[[Package], Sequence[File]]

    def objects(self, package: Package, readers: Mapping[str, elf.Reader] = {}) -> _Objects:
        """`readers`, by path, have been fed the files while they were written to a layer."""

        def read() -> str:
            return codec.dumps(_objects_in(self.files_of(package), readers))

        return codec.loads(_Objects, self.cache.survey(("shared objects", package.key), read))

    def missing(
        self,
        packages: Sequence[Package],
        system: Collection[str],
        beside_python: Collection[str],
        ignored: Sequence[str],
        own: Sequence[File] = (),
    ) -> list[Missing]:
        """List what Python would fail to load. What it does not load is a plugin, and optional."""
        objects = {(pin, path): shared for pin in packages for path, shared in self.objects(pin)}
        objects |= {(_OWN_CODE, path): shared for path, shared in _objects_in(own)}
        providers: dict[str, list[tuple[Package, str]]] = {}
        for (package, path), shared in objects.items():
            for name in {posixpath.basename(path), shared.soname}:
                providers.setdefault(name, []).append((package, path))

        def lacks(shared: elf.SharedObject) -> Iterator[str]:
            for name in shared.needed:
                inherited = name in beside_python and not shared.has_runpath
                optional = any(fnmatchcase(name, pattern) for pattern in (*ignored, *_OPTIONAL))
                if not (name in providers or name in system or inherited or optional):
                    yield name

        def loaded_with(first: tuple[Package, str]) -> list[tuple[Package, str]]:
            found = [first]
            for key in found:
                needs = (other for name in objects[key].needed for other in providers.get(name, ()))
                found += [other for other in needs if other not in found]
            return found

        lacking = {key: names for key, shared in objects.items() if (names := list(lacks(shared)))}
        roots = objects if lacking else ()
        failing = {root: [key for key in loaded_with(root) if key in lacking] for root in roots}
        working = {_family(*root) for root in roots if not failing[root]}
        found: dict[tuple[str, Package], Missing] = {}
        for root in roots:
            if _family(*root) not in working and self._is_loaded_by_python(*root):
                for package, path in failing[root]:
                    for name in lacking[package, path]:
                        entry = Missing(name, str(package), path.partition("-packages/")[2] or path)
                        found.setdefault((name, package), entry)
        return sorted(found.values(), key=lambda entry: (entry.wheel, entry.library))

    def _is_loaded_by_python(self, package: Package, path: str) -> bool:
        """Say whether a file is an extension module, or is named in its wheel's Python code."""
        name = posixpath.basename(path)
        if _EXTENSION_MODULE.fullmatch(name) or package is _OWN_CODE:
            return True
        stem = re.compile(rb"\b%s\b" % re.escape(name.partition(".")[0]).encode())

        def search() -> str:
            sources = (file for file in self.files_of(package) if file.path.endswith(".py"))
            named = any(stem.search(b"".join(file.content())) for file in sources)
            return codec.dumps(named)

        return codec.loads(bool, self.cache.survey(("is named", package.key, name), search))
