"""Stands between a build and its compilers. Run as: compiler_hook.py slot|nvcc ARGUMENT...

It runs on the build's own Python, without site packages.
"""

from __future__ import annotations

import fcntl
import os
import sys
import time

_GENCODE = ("-gencode", "--generate-code")
_ARCH = ("-arch", "--gpu-architecture")
_THREADS = ("-t", "--threads")
_OUTPUT = ("-o", "--output-file")
_COMPILES = {"-c", "--compile", "-dc", "--device-c"}
_LINKS = {"-shared", "--shared", "-lib", "--lib", "-dlink", "--device-link"}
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
    if not compiles and _LINKS.isdisjoint(words):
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
    os.execve(ccache, [ccache, nvcc, *arguments], environ)


if __name__ == "__main__":
    if sys.argv[1] == "slot":
        run_in_a_slot(sys.argv[2:])
    run_nvcc(*sys.argv[2:])
