"""Putting a toolchain into a build's directory, with a cache in front of every compiler."""

import os
import shlex
import shutil
from collections.abc import Iterator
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
# A backend's temporary directory gets into commands and objects, so it must have one name.
_NUMBERED_DIRECTORIES = (
    "import sys, tempfile; tempfile._get_candidate_names = lambda _=tempfile._get_candidate_names: "
    "map(str, range(10**6)) if sys._getframe(1).f_code.co_name == 'mkdtemp' else _()\n"
)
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
    compiles = pinned.keys() & {CUDA, RUST} or any(is_compiled(file.name) for file in files)
    if not (compiles and "ccache" in pinned):
        return build
    if not any(file.name == "CMakeLists.txt" for file in files):
        pinned.pop("cmake", None)
    if not (RUST in pinned and build.sandbox):  # Elsewhere its paths differ, and it never hits.
        pinned.pop("sccache", None)
    tools, programs = build.scratch / "tools", build.scratch / "tools/bin"
    programs.mkdir(parents=True)
    for name, tool in pinned.items():
        source = ensure_tool(context, tool)
        shutil.copytree(source, tools / name, symlinks=True, copy_function=link_or_copy)
        for program in _PROGRAMS.get(name, ()):
            (programs / program).symlink_to(f"../{name}/bin/{program}")
    hook = (build.placeholders["python"], "-IS", shutil.copy(compiler_hook.__file__, tools))
    _write_script(build, programs / "gusset-slot", *hook, "slot")
    ccache = tools / "ccache/bin/ccache"
    for name in _COMPILERS:
        _write_script(build, programs / name, *hook, "cc", ccache, programs, name)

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
        _write_script(build, home / "bin/nvcc", *hook, "nvcc", ccache, home / cuda.REAL_NVCC)
        variables |= cuda.variables(build, home, toolchain)
        path.append(home / "bin")
        if toolchain.is_for_gpus:
            cuda.claim_a_gpu(build.project, build.placeholders["site_packages"])
    if RUST in pinned:
        variables |= rust.fetch_crates(context, build, tools / RUST, files)
    if "sccache" in pinned:  # Under its own name, crates would also put it in front of ccache.
        _write_script(
            build, programs / "gusset-rustc", *hook, "rustc", tools / "sccache/bin/sccache"
        )
        variables["GUSSET_BESIDE_RUST"] = rust.digest_of_others(build, files)
        variables["RUSTC_WRAPPER"] = str(programs / "gusset-rustc")
        variables |= {"SCCACHE_DIR": f"{cache}/rust", "SCCACHE_SERVER_UDS": "/tmp/sccache"}

    # ccache looks only at a compiler's front end.
    system = build.sandbox.bubblewrap.root.name if build.sandbox else toolchain.of_machine
    variables["CCACHE_NAMESPACE"] = codec.digest(system, pinned.get(CUDA))
    (build.placeholders["site_packages"] / "_gusset_names.pth").write_text(_NUMBERED_DIRECTORIES)
    own, _, rest = build.variables["PATH"].partition(":")
    variables["PATH"] = ":".join([own, *map(str, path), rest])
    return replace(build, variables={**build.variables, **variables})


def files_in(directory: Path) -> Iterator[Path]:
    for parent, subdirectories, names in directory.walk():
        subdirectories[:] = (name for name in subdirectories if name != ".git")
        yield from (parent / name for name in names)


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
    os.utime(script, (0, 0))  # For nvcc, ccache goes by the time of the g++ on PATH.
