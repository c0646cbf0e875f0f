"""Putting a toolchain into a build's directory, with a cache in front of every compiler."""

import os
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from gusset.files import link_or_copy
from gusset.model import codec
from gusset.model.toolchains import CUDA, RUST, Tool, Toolchain, is_compiled
from gusset.sandboxes.bubblewrap import Mount
from gusset.stacks.builds import compiler_hook, cuda, jobs, progress, rust
from gusset.stacks.builds.directory import BuildDirectory
from gusset.store.context import Context
from gusset.store.install.interpreters import link_conda

_COMPILERS = ("cc", "c++", "gcc", "g++")
_PROGRAMS = {"cmake": ("cmake", "ctest"), "ninja": ("ninja",), RUST: ("cargo", "rustc", "rustfmt")}
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl")
_HAS_INCLUDE = re.compile(rb"""__has_include\s*\(\s*["<]([^">]+)""")
# CMake searches its own prefix, and must not find there the libraries that it links itself.
_FOR_LINKING = ("include", "lib/cmake", "lib/pkgconfig", "lib/*.so")


def ensure_tool(context: Context, tool: Tool) -> Path:
    def make(path: Path) -> None:
        context.progress.say(f"Installing {tool.name} {tool.series}".rstrip())
        # CUDA's runtime is a static library, and Rust's has some too.
        link_conda(context, tool.name, tool.packages, path, "/", keeps_archives=True)
        for found in (p for glob in _FOR_LINKING if tool.name == "cmake" for p in path.glob(glob)):
            if found.is_symlink():
                found.unlink()
            elif found.is_dir():
                shutil.rmtree(found)

    return context.store.ensure("programs", f"{tool.name}-{codec.digest(tool.packages)}", make)


def equip(
    context: Context, build: BuildDirectory, toolchain: Toolchain, files: list[Path]
) -> BuildDirectory:
    """Give a build the tools that its source, whose files are in place, may need."""
    pinned = {tool.name: tool for tool in toolchain.tools if tool.packages}
    if not pinned or not (pinned.keys() & {CUDA, RUST} or any(is_compiled(f.name) for f in files)):
        return build
    if not any(file.name == "CMakeLists.txt" for file in files):
        del pinned["cmake"]
    if not (RUST in pinned and build.sandbox):  # Elsewhere its paths differ, and it never hits.
        del pinned["sccache"]
    tools, programs = build.scratch / "tools", build.scratch / "tools/bin"
    programs.mkdir(parents=True)
    for name, tool in pinned.items():
        source = ensure_tool(context, tool)
        shutil.copytree(source, tools / name, symlinks=True, copy_function=link_or_copy)
        for program in _PROGRAMS.get(name, ()):
            (programs / program).symlink_to(f"../{name}/bin/{program}")
    for name in _COMPILERS:
        (programs / name).symlink_to("../ccache/bin/ccache")
    hook = (build.placeholders["python"], "-IS", shutil.copy(compiler_hook.__file__, tools))
    _write_script(build, programs / "gusset-slot", *hook, "slot")

    path, (count, threads) = [programs], jobs.jobs_and_threads(jobs.memory())
    build, cache = _with_directory(context, build, "ccache", build.name)
    build, slots = _with_directory(context, build, "slots")
    variables = {
        **dict.fromkeys(("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL", "CARGO_BUILD_JOBS"), str(count)),
        "GUSSET_SLOTS": slots,
        "GUSSET_SLOT_COUNT": str(count),
        "GUSSET_NVCC_THREADS": str(threads),
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # CMake 4 would refuse older projects.
        "TORCH_NO_COMPILER_WRAPPER": "1",
        "CCACHE_DIR": f"{cache}/c",
        "CCACHE_PREFIX": "gusset-slot",
        "CCACHE_TEMPDIR": build.variables["TMPDIR"],
        "CCACHE_STATSLOG": str(build.scratch / progress.COMPILATIONS),
        # Every file has just been copied, and SOURCE_DATE_EPOCH stops the clock.
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime,time_macros",
    }
    if not build.sandbox:
        variables |= {"CCACHE_BASEDIR": str(build.scratch), "CCACHE_NOHASHDIR": "1"}
    if CUDA in pinned:
        home = tools / CUDA
        cuda.lay_out(home, build.placeholders["site_packages"])
        ccache = tools / "ccache/bin/ccache"
        _write_script(build, home / "bin/nvcc", *hook, "nvcc", ccache, home / cuda.REAL_NVCC)
        variables |= cuda.variables(build, home, toolchain)
        path.append(home / "bin")
        if toolchain.is_for_gpus:
            cuda.claim_a_gpu(build.project, build.placeholders["site_packages"])
    if RUST in pinned:
        variables |= rust.fetch_crates(context, build, tools / RUST, files)
    if "sccache" in pinned:  # Under its own name, crates would also put it in front of ccache.
        _write_script(build, programs / "gusset-rustc", tools / "sccache/bin/sccache")
        variables["RUSTC_WRAPPER"] = str(programs / "gusset-rustc")
        variables |= {"SCCACHE_DIR": f"{cache}/rust", "SCCACHE_SERVER_UDS": "/tmp/sccache"}

    system = build.sandbox.bubblewrap.root if build.sandbox else Path("/")
    others = (build.placeholders["prefix"], tools / CUDA, system / "usr/include")
    headers = [os.path.relpath(f, build.scratch) for f in ambiguous_headers(files, others)]
    # ccache looks only at a compiler's front end, and at the headers that it used last time.
    variables["CCACHE_NAMESPACE"] = codec.digest(
        system.name, toolchain.of_machine, pinned.get(CUDA), headers
    )
    own, _, rest = build.variables["PATH"].partition(":")
    variables["PATH"] = ":".join([own, *map(str, path), rest])
    return replace(build, variables={**build.variables, **variables})


def files_in(directory: Path) -> Iterator[Path]:
    for parent, subdirectories, names in directory.walk():
        subdirectories[:] = (name for name in subdirectories if name != ".git")
        yield from (parent / name for name in names)


def ambiguous_headers(files: list[Path], others: Iterable[Path]) -> list[Path]:
    """Find the headers whose mere presence can change what an unchanged file includes."""
    names = Counter(file.name for file in files)
    for directory in others:
        names.update(name for _, _, found in directory.walk() for name in found)
    for file in (file for file in files if is_compiled(file.name) and file.is_file()):
        names.update(
            os.path.basename(os.fsdecode(n)) for n in _HAS_INCLUDE.findall(file.read_bytes())
        )
    return sorted(file for file in files if file.name.endswith(_HEADERS) and names[file.name] > 1)


def _with_directory(
    context: Context, build: BuildDirectory, purpose: str, owner: str = ""
) -> tuple[BuildDirectory, str]:
    """Let a build write to a directory of the store. Returns its own name for that, too."""
    directory = context.store.path("objects", codec.digest(purpose, owner))
    directory.mkdir(parents=True, exist_ok=True)
    if not build.sandbox:
        return build, str(directory)
    mount = Mount(directory, f"/gusset/{purpose}", writable=True)
    sandbox = replace(build.sandbox, more=(*build.sandbox.more, mount))
    return replace(build, sandbox=sandbox), mount.target


def _write_script(build: BuildDirectory, script: Path, *command: Path | str) -> None:
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(build.inside, command))} "$@"\n')
    script.chmod(0o755)
