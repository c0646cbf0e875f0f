"""Saves a test's Python processes from compiling what an earlier test has compiled.

That is JAX's programs, the bytecode of modules, and pytest's rewritten asserts. A .pth file in the
test's environment imports this, so it needs nothing of Gusset and only built-in modules.

A test reads the shared directory, and writes only to one of its own. `compilation_cache.py` moves
those entries over afterwards. JAX's settings are left alone, so a project that sets them wins.
"""

import _imp
import _warnings
import marshal
import os
import sys
from _frozen_importlib_external import PathFinder, SourceFileLoader
from _io import FileIO
from _thread import get_native_id
from os import rename  # By name, since tests replace it.

TYPE_CHECKING = False  # typing is slow to import.
if TYPE_CHECKING:
    from typing import Any

VARIABLE = "GUSSET_COMPILATION_CACHE"  # The shared directory and the test's own, a line each.
HITS = "hits"  # In the latter: the names of the shared entries that were used.

# Nothing older was tried. The range logs an error for each CPU program that it loads.
_OLDEST_JAX, _BROKEN_JAX = (0, 4, 38), ((0, 8, 2), (0, 10, 2))
# A project's own cache, and the settings that would show ours in logs or let it change a program.
_JAX_GOES_WITHOUT = (
    *("compilation_cache_dir", "log_compiles", "explain_cache_misses", "enable_pgle"),
    "remove_custom_partitioning_ptr_from_cache_key",
)
_DEBUG = 10  # The level of logging.


def _hash(data: bytes, seed: int = 0) -> bytes:
    return _imp.source_hash(seed, data)


class Entries:
    """Files that start with a checksum, so that a damaged one is only a miss."""

    def __init__(self, shared: str, own: str) -> None:
        self._shared, self._own = shared, own

    def get(self, key: "str | bytes") -> "bytes | None":
        name = self._name(key)
        for directory in (self._shared, self._own):
            try:
                with FileIO(f"{directory}/{name}") as file:
                    stored = file.readall()
                if stored[:8] == _hash(name.encode() + stored[8:]):
                    with FileIO(f"{self._own}/{HITS}", "a") as hits:
                        hits.write(f"{name}\n".encode())
                    return stored[8:]
            except OSError:
                pass
        return None

    def put(self, key: "str | bytes", value: bytes) -> None:
        name = self._name(key)
        unfinished = f"{self._own}/{name}.{get_native_id()}"
        try:
            with FileIO(unfinished, "w") as file:
                file.write(_hash(name.encode() + value) + value)
            rename(unfinished, f"{self._own}/{name}")
        except OSError:  # The disk is full, or this process has given up its rights.
            pass

    def _name(self, key: "str | bytes") -> str:
        data = key.encode(errors="replace") if isinstance(key, str) else key
        return (_hash(data, 1) + _hash(data, 2)).hex()


class _WarningWatch:
    """The pattern of a warning filter. It matches nothing, and notes that it was asked."""

    has_warned = False

    def match(self, message: str) -> None:
        self.has_warned = True


def _code(entries: Entries, kind: str, source: bytes, path: str, compile_it: "Any") -> "Any":
    """Return a module's code. One that warns as it compiles is not kept, so that it always does."""
    __tracebackhide__ = True
    key = f"{kind} {sys.flags.optimize} {sys._xoptions}\n".encode() + source
    if stored := entries.get(key):
        code = marshal.loads(stored)
        _imp._fix_co_filename(code, path)  # type: ignore[attr-defined]
        return code
    watch = _WarningWatch()
    filters = sys.modules.get("warnings", _warnings).filters
    filters.insert(0, watching := ("always", watch, Warning, None, 0))
    try:
        code = compile_it()
    finally:
        if watching in filters:
            filters.remove(watching)
    if not (watch.has_warned or getattr(sys.flags, "context_aware_warnings", False)):
        entries.put(key, marshal.dumps(code))
    return code


def _cache_bytecode(entries: Entries) -> None:
    compile_source = SourceFileLoader.source_to_code

    def source_to_code(
        loader: "Any", data: "Any", path: "Any", *more: "Any", **options: "Any"
    ) -> "Any":
        __tracebackhide__ = True

        def compile_it() -> "Any":
            __tracebackhide__ = True
            return compile_source(loader, data, path, *more, **options)

        # Other loaders may change the code, as type checkers do.
        is_plain = type(loader) is SourceFileLoader and (type(data), type(path)) == (bytes, str)
        if options or not is_plain:
            return compile_it()
        return _code(entries, "module", data, path, compile_it)

    SourceFileLoader.source_to_code = source_to_code  # type: ignore[method-assign,assignment]


def _cache_rewritten_asserts(entries: Entries, rewrite: "Any") -> None:
    def rewriter() -> "list[object]":
        return [rewrite.rewrite_asserts, *vars(rewrite.AssertionRewriter).values()]

    rewrite_test, pytests_own = rewrite._rewrite_test, rewriter()
    with FileIO(rewrite.__file__) as file:
        release = _hash(file.readall()).hex()

    def cached(path: "Any", config: "Any") -> "Any":
        __tracebackhide__ = True
        if rewriter() != pytests_own:  # A plugin has changed it.
            return rewrite_test(path, config)
        kind = f"pytest {release} {config and config.getini('enable_assertion_pass_hook')}"
        with FileIO(path) as file:
            source = file.readall()
        code = _code(entries, kind, source, str(path), lambda: rewrite_test(path, config)[1])
        return os.stat(path), code

    rewrite._rewrite_test = cached


def is_sound(jax_version: "tuple[int, ...]") -> bool:
    return jax_version >= _OLDEST_JAX and not _BROKEN_JAX[0] <= jax_version < _BROKEN_JAX[1]


def _takes(function: "Any", first: str) -> bool:
    """Say whether a private function still starts with these parameters, and needs no keyword."""
    code, names = function.__code__, tuple(first.split())
    return bool(code.co_varnames[: len(names)] == names and not code.co_kwonlyargcount)


def _cache_jax_programs(entries: Entries, jax: "Any") -> None:
    """Be the storage of JAX's persistent cache, whenever it has none and no test could tell."""
    if not is_sound(jax.__version_info__):
        return
    cache, compiler = jax._src.compilation_cache, jax._src.compiler
    in_memory, lowered = jax._src.interpreters.pxla._cached_compilation, jax.stages.Lowered
    get_cache, read, write = cache._get_cache, compiler._cache_read, compiler._cache_write
    if not (
        _takes(get_cache, "backend")
        and _takes(read, "module_name cache_key compile_options backend")
        and _takes(write, "cache_key compile_time_secs module_name backend executable")
    ):
        return
    compile_lowered = lowered.compile
    compiling_afresh: list[bool] = []  # An item for each call, in any thread.
    loaded: set[int] = set()  # The ids of the programs that came from the cache.
    steps = {name: value for name, value in vars(compiler).items() if "compile" in name}

    def is_ours(backend: "Any") -> bool:
        return (
            getattr(jax.config, "jax_enable_compilation_cache", False)
            and not any(getattr(jax.config, f"jax_{name}", None) for name in _JAX_GOES_WITHOUT)
            and "xla_dump" not in os.environ.get("XLA_FLAGS", "")
            and get_cache(backend) is None
            and not (compiling_afresh or compiler.logger.isEnabledFor(_DEBUG))
            # A test that watches the compiler, as with chex.restrict_backends, needs it to run.
            and all(getattr(compiler, name, None) is step for name, step in steps.items())
            # The processes of a GPU job tune a program together, and hang if only some compile it.
            and (backend.platform == "cpu" or backend.process_count() == 1)
        )

    def cache_read(
        name: str, key: str, options: "Any", backend: "Any", *more: "Any", **named: "Any"
    ) -> "Any":
        if not is_ours(backend):
            return read(name, key, options, backend, *more, **named)
        if "xla_dump" in str(options.env_option_overrides):
            return None, None
        try:
            found = cache.get_executable_and_time(key, options, backend, *more, **named)
        except Exception:  # JAX would warn, which fails a suite that makes errors of warnings.
            return None, None
        if found[0] is not None:
            loaded.add(id(found[0]))
        return found

    def cache_write(
        key: str, seconds: float, name: str, backend: "Any", executable: "Any", *callbacks: "Any"
    ) -> None:
        """Keep a program however quickly it compiled. Older releases cannot keep callbacks."""
        if not is_ours(backend) or any(callbacks):
            write(key, seconds, name, backend, executable, *callbacks)
            return
        try:  # noqa: SIM105 (contextlib is slow to import)
            cache.put_executable_and_time(key, name, executable, backend, int(seconds))
        except Exception:
            pass

    def compile_afresh(self: "Any", *arguments: "Any", **options: "Any") -> "Any":
        """The caller may look at the program, and a cached one has the names of an older source."""
        compiling_afresh.append(True)
        try:
            compiled = compile_lowered(self, *arguments, **options)
            executable = getattr(compiled, "_executable", None)
            if id(getattr(executable, "xla_executable", None)) in loaded:
                in_memory.cache_clear()  # An earlier call of the function left it in both places.
                self._lowering._executable = None
                compiled = compile_lowered(self, *arguments, **options)
            return compiled
        finally:
            compiling_afresh.pop()

    cache._get_cache = lambda backend: entries if is_ours(backend) else get_cache(backend)
    compiler._cache_read, compiler._cache_write = cache_read, cache_write
    lowered.compile = sys.modules["functools"].wraps(compile_lowered)(compile_afresh)


def install() -> None:
    if VARIABLE not in os.environ or "source_to_code" in vars(SourceFileLoader):
        return
    entries = Entries(*os.environ[VARIABLE].split("\n"))
    patches = {"jax": _cache_jax_programs, "_pytest.assertion.rewrite": _cache_rewritten_asserts}

    class AfterImport:
        @staticmethod
        def find_spec(name: str, path: "Any" = None, target: "Any" = None) -> "Any":
            spec: Any = name in patches and PathFinder.find_spec(name, path, target)
            if not (spec and type(spec.loader) is SourceFileLoader):
                return None

            def exec_module(module: "Any") -> None:
                del spec.loader.exec_module
                spec.loader.exec_module(module)
                try:  # noqa: SIM105
                    patches.pop(name)(entries, module)
                except AttributeError:  # A release that has moved these parts goes without.
                    pass

            vars(spec.loader)["exec_module"] = exec_module
            return spec

    _cache_bytecode(entries)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), AfterImport)
