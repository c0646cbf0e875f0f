"""Stands between a build and its compilers. Run as: compiler_hook.py slot|cc|nvcc|rustc ARGUMENT...

It runs on the build's own Python, without site packages.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import subprocess
import sys
import time

_GENCODE = ("-gencode", "--generate-code")
_ARCH = ("-arch", "--gpu-architecture")
_THREADS = ("-t", "--threads")
_OUTPUT = ("-o", "--output-file")
_COMPILES = {"-c", "--compile", "-dc", "--device-c"}
_LINKS = {"-shared", "--shared", "-lib", "--lib", "-dlink", "--device-link"}
_FATBIN, _CUBIN = {"-fatbin", "--fatbin"}, {"-cubin", "--cubin"}
_OF_DEPENDENCIES = ("-MF", "--dependency-output", "-MT", "-MQ")
_DEPENDENCIES = {
    *("-MD", "--generate-dependencies-with-compile"),
    *("-MMD", "--generate-nonsystem-dependencies-with-compile"),
}


def run_in_a_slot(command: list[str]) -> None:
    """Run a compiler once fewer than MAX_JOBS are running, in all of this machine's builds."""
    directory, count = os.environ["GUSSET_SLOTS"], int(os.environ["GUSSET_SLOT_COUNT"])
    # The compilers that this one starts share its slot, and their temporary files are not cached.
    environ = {**os.environ, "CCACHE_DISABLE": "1"}
    environ.pop("CCACHE_PREFIX", None)
    while True:
        for number in range(count):
            slot = os.open(f"{directory}/{number}", os.O_CREAT | os.O_RDWR, 0o666)
            try:
                fcntl.flock(slot, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(slot)
                continue
            os.set_inheritable(slot, True)
            os.execvpe(command[0], command, environ)
        time.sleep(0.05)


def _take(words: list[str], names: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Return the values of an option, and the other words."""
    values, others, remaining = [], [], iter(words)
    for word in remaining:
        name, equals, value = word.partition("=")
        if name in names:
            values.append(value if equals else next(remaining, ""))
        else:
            others.append(word)
    return values, others


def _machine_code(gencode: str) -> str:
    """Return the 90a of `arch=compute_90a,code=sm_90a`, or "" if it also asks for other code."""
    code = gencode.partition(",code=sm_")[2]
    return code if code.rstrip("af").isdecimal() else ""


def _loaded_by(gpus: list[str], gencodes: list[str]) -> list[str]:
    """Drop the machine code that none of some GPUs would load, unless that leaves nothing."""
    codes = {code: int(code.rstrip("af")) for code in map(_machine_code, gencodes) if code}
    loaded = {""}
    for gpu in (int(each.rstrip("a")) for each in gpus):
        runs = {
            code: number
            for code, number in codes.items()
            if number == gpu or (gpu // 10 * 10 <= number < gpu and not code.endswith("a"))
        }
        loaded.update(code for code in runs if runs[code] == max(runs.values()))
    return [each for each in gencodes if _machine_code(each) in loaded] or gencodes


def nvcc_arguments(
    words: list[str], stack: list[str], gpus: list[str], threads: int, scratch: str
) -> list[str]:
    """`stack` are the stack's -gencode values, and `gpus` its architectures if it names them."""
    (outputs, _), compiles = _take(words, _OUTPUT), not _COMPILES.isdisjoint(words)
    takes_codes = _LINKS | _FATBIN | (_CUBIN if len(stack) == 1 else set())
    if not compiles and takes_codes.isdisjoint(words):
        return words
    gencodes, words = _take(words, _GENCODE)
    architectures, others = _take(words, _ARCH)
    if architectures == ["native"] or not (gencodes or architectures):
        gencodes, words = [*gencodes, *stack], others
    if gpus:
        gencodes = _loaded_by(gpus, gencodes)
    asked, words = _take(words, _THREADS)
    if asked:
        words.append(f"--threads={min(int(asked[-1]) or threads, threads)}")
    # Or the names of its temporary files, which have its process id, get into the object.
    if not any(path.startswith("/dev/") for path in outputs):
        words.append("--objdir-as-tempdir")
    # Without this list ccache goes by `nvcc -E`, which shows the code of one architecture alone.
    if compiles and _DEPENDENCIES.isdisjoint(words):
        words += ["-MF", scratch]
    if compiles:
        words = [*(word for word in words if word not in _DEPENDENCIES), "-MD"]
    return [*words, *(f"-gencode={each}" for each in gencodes)]


def run_nvcc(ccache: str, nvcc: str, *words: str) -> None:
    environ = {**os.environ, "CCACHE_DEPEND": "1", "CCACHE_COMPILERTYPE": "nvcc"}
    # ccache would not see these.
    first, last = (environ.pop(f"NVCC_{end}_FLAGS", "").split() for end in ("PREPEND", "APPEND"))
    arguments = nvcc_arguments(
        [*first, *words, *last],
        environ.get("GUSSET_GENCODES", "").split(),
        environ.get("GUSSET_GPUS", "").split(),
        int(environ.get("GUSSET_NVCC_THREADS", 1)),
        f"{environ.get('TMPDIR', '/tmp')}/nvcc-{os.getpid()}.d",
    )
    _run_cached(ccache, nvcc, arguments, environ)


def run_cc(ccache: str, own_directory: str, name: str, *arguments: str) -> None:
    for directory in (each for each in os.get_exec_path() if each != own_directory):
        compiler = f"{directory}/{name}"
        # The machine's own ccache, under a compiler's name, would call this script again.
        if os.access(compiler, os.X_OK) and not os.path.realpath(compiler).endswith("/ccache"):
            _run_cached(ccache, compiler, list(arguments), dict(os.environ))
    sys.exit(f"{name}: not found")


def _run_cached(ccache: str, compiler: str, arguments: list[str], environ: dict[str, str]) -> None:
    """Add to ccache's key the files that the compiler would read now.

    By itself it misses a new header that hides an old one, or a change that only moves a column.
    """
    if "CCACHE_DISABLE" in environ:
        os.execve(compiler, [compiler, *arguments], environ)
    if not _COMPILES.isdisjoint(arguments) and "-" not in arguments:
        _, words = _take(arguments, _OUTPUT + _OF_DEPENDENCIES)
        dropped = {*_COMPILES, *_DEPENDENCIES, "--objdir-as-tempdir"}
        command = [compiler, *(word for word in words if word not in dropped), "-M"]
        done = subprocess.run(command, env=environ | {"CCACHE_DISABLE": "1"}, capture_output=True)
        environ["CCACHE_NAMESPACE"] = _digest(done.stdout, environ)
        if done.returncode or not done.stdout:
            environ["CCACHE_RECACHE"] = "1"
    os.execve(ccache, [ccache, compiler, *arguments], environ)


def _digest(make_rule: bytes, environ: dict[str, str]) -> str:
    key = hashlib.sha256(environ.get("CCACHE_NAMESPACE", "").encode())
    for word in re.findall(rb"(?:\\ |\S)+", make_rule):
        if os.path.isfile(path := word.replace(b"\\ ", b" ")):
            key.update(path.removeprefix(os.fsencode(environ.get("CCACHE_BASEDIR", ""))))
            with open(path, "rb") as file:
                key.update(hashlib.sha256(file.read()).digest())
    return key.hexdigest()


def run_rustc(sccache: str, *command: str) -> None:
    """sccache sees neither all the libraries in a crate, nor the files that its macros read."""
    environ, (searched, _) = dict(os.environ), _take(list(command), ("-L",))
    if not environ.get("CARGO_MANIFEST_DIR", "").startswith(environ["GUSSET_CRATES"]):
        environ["CARGO_GUSSET_OTHERS"] = environ["GUSSET_BESIDE_RUST"]  # It hashes CARGO_*.
    if all(directory.startswith("dependency=") for directory in searched):
        command = (sccache, *command)
    os.execvpe(command[0], command, environ)


if __name__ == "__main__":
    kind, *rest = sys.argv[1:]
    if kind == "slot":
        run_in_a_slot(rest)
    elif kind == "cc":
        run_cc(*rest)
    elif kind == "nvcc":
        run_nvcc(*rest)
    else:
        run_rustc(*rest)
