"""C++, CUDA and Rust code, built in the sandbox with conda-forge's real toolchains."""

import os
import re
import shutil
import signal
import subprocess
import time
import uuid
import zipfile

import pytest

from tests.support.backends import backend_wheels
from tests.support.projects import EXTENSION, pyproject, sdist
from tests.support.stores import lend_sandbox
from tests.support.tools import require_namespaces
from tests.support.wheels import wheel

PACKAGE = ("package", "toy/lab:lab")
TEST = "toy/lab/tests/test_lab.py@stack=cpu"


@pytest.fixture(autouse=True)
def with_no_toolchain(repo, index, monkeypatch):
    require_namespaces()
    monkeypatch.setitem(repo.environ, "PANTS_GUSSET_SANDBOX", "strict")
    lend_sandbox(repo.store)
    index.add(*backend_wheels())
    for name in ("cc", "c++", "gcc", "g++", "nvcc", "cargo", "rustc", "cmake", "ninja"):
        repo.program(name, "exit 1")
    forget_objects(repo)
    yield
    repo.forget_projects()


def forget_objects(repo):
    shutil.rmtree(repo.store.root / "objects", ignore_errors=True)


def adopt(repo, files, targets="", stack=""):
    own = dict.fromkeys(["pyproject.toml", "lab/__init__.py", f"{uuid.uuid4()}.txt"], "")
    own["BUILD"] = "python_project(name='lab')"
    repo.adopt({f"lab/{name}": text for name, text in (own | files).items()}, targets, stack)
    return repo


def package(repo):
    repo.pants(*PACKAGE)
    (path,) = repo.root.glob("dist/*.whl")
    return path.read_bytes()


def compiled_and_cached(repo):
    """Ask ccache what it has done since it was last asked."""
    (ccache,) = repo.store.root.glob("programs/ccache-*/bin/ccache")
    (cache,) = repo.store.root.glob("objects/*/c")
    text = subprocess.check_output([ccache, "-d", cache, "--print-stats", "-z"], text=True)
    counts = {name: int(count) for name, count in re.findall(r"(\w+)\t(\d+)", text)}
    return counts["cache_miss"], counts["direct_cache_hit"] + counts["preprocessed_cache_hit"]


def log_in(output):
    (path,) = set(re.findall(r"(?:log,|log is) (.*\.log)", output.rpartition("Building lab")[2]))
    with open(path) as log:
        return log.read()


C_PROJECT = {
    "setup.py": """
        import glob, setuptools
        setuptools.setup(
            name="lab", version="1.0", packages=["lab"], long_description=open("README.md").read(),
            ext_modules=[setuptools.Extension("lab._speed", sorted(glob.glob("*.c*")))],
            include_dirs=["include"],
        )
    """,
    "README.md": "# Lab",
    "a.c": '#include "answer.h"\n' + EXTENSION.replace("42", "ANSWER"),
    "include/answer.h": "#define ANSWER 42",
    "b.cc": "int b() { return 1; }",
    "tests/test_lab.py": "from lab._speed import answer\ndef test_it(): assert answer() == 42",
}


def test_only_an_edited_file_is_compiled_and_the_wheel_is_that_of_a_clean_build(repo):
    adopt(repo, C_PROJECT)
    repo.pants("test", TEST)
    assert compiled_and_cached(repo) == (2, 0)
    for name in ("README.md", "lab/__init__.py", "tests/test_lab.py"):
        with (repo.root / "toy/lab" / name).open("a") as file:
            file.write("\n# More\n")
        repo.pants("test", TEST)
        assert compiled_and_cached(repo) == (0, 0), name

    repo.write({"toy/lab/answer.h": "#define ANSWER 7"})  # It hides the other.
    output = repo.pants("test", TEST, fails=True).output
    assert "assert 7 == 42" in output and compiled_and_cached(repo) == (1, 1)
    repo.write({"toy/lab/b.cc": "int   b() { return 1; }"})  # Only its debug information differs.
    repo.commit()
    incremental = package(repo)
    assert compiled_and_cached(repo)[0] == 1
    forget_objects(repo)
    assert package(repo) == incremental and compiled_and_cached(repo) == (2, 0)

    repo.write({"toy/lab/b.cc": "int b() { return missing; }"})
    output = repo.pants(*PACKAGE, fails=True).output
    message = output.partition("Building lab failed")[2].strip().splitlines()
    assert "| b.cc:1:18: error:" in message[1] and len(message) < 8
    assert "-c b.cc" in log_in(output)


def test_a_killed_build_leaves_a_cache_for_the_next(repo):
    slow = """
        constexpr long sum(long n) { long s = 0; for (long i = 0; i < n; i++) s += i; return s; }
        template <int N> long term() { constexpr long value = sum(100000 + N); return value; }
    """
    slow += "".join(f"template long term<{number}>();" for number in range(20))
    adopt(repo, C_PROJECT | {"b.cc": slow})
    running = repo.start("./pants", *PACKAGE)
    log = next(line for line in running.stdout if "its log is" in line).partition(" is ")[2].strip()
    while "-c b.cc" not in (repo.root / log).read_text():
        time.sleep(0.02)
    time.sleep(0.3)
    os.kill(int(re.findall(r"(\d+)\.log", log)[0]), signal.SIGKILL)
    running.communicate()
    assert running.returncode
    assert compiled_and_cached(repo) == (1, 0)
    resumed = package(repo)
    assert compiled_and_cached(repo)[0] == 1
    forget_objects(repo)
    assert package(repo) == resumed


def torch(version):
    files = {
        "torch/__init__.py": f"__version__ = {version}",
        "torch/utils/cpp_extension.py": "import os; INCLUDE = os.path.dirname(__file__)",
        "torch/utils/answer.h": f"#define ANSWER {version}",
    }
    return wheel("torch", f"{version}+cpu", files)


def test_a_project_is_built_against_the_torch_of_each_stack(repo, index):
    index.add(torch(1), torch(2), torch(3))
    files = {
        "setup.py": """
            import setuptools
            from torch.utils.cpp_extension import INCLUDE
            extension = setuptools.Extension("lab._speed", ["a.c"], include_dirs=[INCLUDE])
            setuptools.setup(name="lab", version="1.0", packages=["lab"], ext_modules=[extension])
        """,
        "a.c": C_PROJECT["a.c"],
        "tests/BUILD": "accelerator_tests(stacks=['toy:cpu', 'toy:same', 'toy:next'])",
        "tests/test_lab.py": """
            import torch
            from lab._speed import answer
            def test_it(): assert answer() == torch.__version__
        """,
    }
    others = """
        accelerator_stack(name="same", accelerator="cpu", requirements=["torch==1", "setuptools"])
        accelerator_stack(name="next", accelerator="cpu", requirements=["torch==2"])
    """
    adopt(repo, files, others, "requirements=['torch==1']").lock("same", "next")
    output = repo.pants("test", "toy::").output
    assert len(re.findall(r"(?m)^✓", output)) == 3 and compiled_and_cached(repo) == (2, 0)


KERNEL = {
    "setup.py": """
        import subprocess, sys, setuptools, tempfile
        if "bdist_wheel" in sys.argv:
            script = "cmake -GNinja -B$0 && ninja -C$0 && cp $0/*.so lab"
            subprocess.check_call(["sh", "-c", script, tempfile.mkdtemp()])
        setuptools.setup(name="lab", version="1.0", packages=["lab"], package_data={"": ["*.so"]})
    """,
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.24)\nproject(lab CUDA)\n"
    "include_directories(include)\nadd_library(kernel SHARED kernel.cu)",
    "include/factor.inc": "#define FACTOR 2",
    "kernel.cu": """
        #if __CUDA_ARCH__ == 900
        #include "factor.inc"
        #else
        #define FACTOR 2
        #endif
        namespace { __global__ void twice(float *x) { x[threadIdx.x] *= FACTOR; } }
        extern "C" void launch(float *x) { twice<<<1, 32>>>(x); }
    """,
}


def cuda_stack(architectures, *requirements):
    return (
        f"accelerator_stack(name='cuda', accelerator='cuda13', cuda_architectures={architectures}, "
        f"requirements={['nvidia-cuda-runtime', *requirements]}, waive=['runtime'])"
    )


def code_in(repo, library):
    cuobjdump = next(repo.store.root.glob("programs/cuda-*/bin/cuobjdump"))
    listed = subprocess.check_output([cuobjdump, "-lelf", "-lptx", library], text=True)
    return set(re.findall(r"sm_(\w+\.\w+)", listed))


def test_a_kernel_is_built_for_the_stacks_architectures_to_the_same_bytes(repo, index, tmp_path):
    def architectures():
        (path,) = repo.root.glob("dist/*.whl")
        return code_in(repo, zipfile.ZipFile(path).extract("lab/libkernel.so", tmp_path))

    def ask_for(before, after):
        build = repo.root / "toy/BUILD"
        build.write_text(build.read_text().replace(str(before), str(after)))

    index.add(wheel("nvidia-cuda-runtime", "13.0.96"))
    files = KERNEL | {"BUILD": "python_project(name='lab', build_stack='toy:cuda')"}
    adopt(repo, files, cuda_stack(["8.0", "9.0+PTX"])).lock("cuda")
    assert '"version": "13.0.' in (repo.root / "toy/locks/cuda/toolchain.json").read_text()
    first = package(repo)
    assert architectures() == {"80.cubin", "90.cubin", "90.ptx"}
    forget_objects(repo)
    assert package(repo) == first
    with_probes, _ = compiled_and_cached(repo)  # CMake's have other names each time.
    assert package(repo) == first and compiled_and_cached(repo) == (with_probes - 1, 1)
    repo.write({"toy/lab/factor.inc": "#define FACTOR 3"})  # It hides the other, in one pass.
    repo.commit()
    assert package(repo) != first

    ask_for(["8.0", "9.0+PTX"], ["10.0"])
    package(repo)
    assert architectures() == {"100.cubin"}
    ask_for(["10.0"], ["6.0"])
    output = repo.pants(*PACKAGE, fails=True).output
    assert "`cuda_architectures` has 6.0, and its CUDA builds only for 7.5, 8.0" in output
    assert "release 13.0" in log_in(output)


def test_an_sdist_gets_nvcc_and_its_own_list_is_cut_to_the_stacks(repo, index):
    setup = """
        import os, pathlib, subprocess
        def build():
            pathlib.Path("k.cu").write_text("__global__ void k() {}")
            flags = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (75, 80, 90)]
            subprocess.check_call([os.environ["CUDA_HOME"] + "/bin/nvcc", "-c", "k.cu", *flags])
            return f"CODE = {subprocess.check_output(['cuobjdump', '-lelf', 'k.o']).split()[3::4]}"
        CUDAExtension = None
    """
    index.add(
        wheel("nvidia-cuda-runtime", "13.0.96"), sdist("ext", setup=f"{setup}    # {uuid.uuid4()}")
    )
    repo.write(
        {
            "toy/BUILD": cuda_stack(["8.6"], "ext") + "\naccelerator_tests(stacks=[':cuda'])",
            "toy/test_it.py": "import ext\ndef test_it(): assert ext.CODE == [b'k.1.sm_80.cubin']",
        }
    )
    repo.lock("cuda")
    assert repo.pants("test", "toy:").outcome("toy/test_it.py@stack=cuda") == "ran"


def test_a_rust_project_gets_the_rust_that_it_names(repo):
    files = {
        "pyproject.toml": pyproject("lab", 'readme = "README.md"', ["maturin"])
        + '\n[tool.maturin]\nbindings = "bin"',
        "README.md": "# Lab",
        "rust-toolchain.toml": '[toolchain]\nchannel = "1.90"',
        "Cargo.toml": '[package]\nname = "greet"\nversion = "1.0.0"\nedition = "2021"',
        "Cargo.lock": 'version = 4\n[[package]]\nname = "greet"\nversion = "1.0.0"',
        "src/main.rs": 'fn main() { print!("42"); }',
        "tests/test_lab.py": "import lab, subprocess\n"
        "def test_it(): assert subprocess.getoutput('greet') == '42'",
    }
    adopt(repo, files)
    assert "Building" in repo.pants("test", TEST).output
    assert "/rust-1.90." in (repo.root / "3rdparty/locks/lab/toolchain.json").read_text()
    repo.write({"toy/lab/README.md": "# Lab, described", "toy/lab/lab/__init__.py": "EDITED = 1"})
    assert "Building" not in repo.pants("test", TEST).output
    repo.write({"toy/lab/src/main.rs": 'fn main() { print!("7"); }'})
    assert "'7' == '42'" in repo.pants("test", TEST, fails=True).output
    repo.write({"toy/lab/rust-toolchain.toml": '[toolchain]\nchannel = "1.91"'})
    assert "the build now requires Rust 1.91" in repo.pants("test", TEST, fails=True).output


def test_a_missing_program_is_named_with_its_field(repo):
    calls = "import subprocess, sys\nif 'bdist_wheel' in sys.argv: subprocess.run(['protoc'])\n"
    adopt(repo, {"setup.py": f"{calls}import setuptools; setuptools.setup(name='lab')", "a.c": ""})
    output = repo.pants(*PACKAGE, fails=True).output
    assert "it needs the program `protoc`" in output
    assert "`system_packages` in the `python_project` toy/lab:lab" in output


def test_a_stack_with_triton_has_one_compiler_in_tests_and_images(repo, index):
    index.add(wheel("triton"))
    code = """
        import ctypes, pathlib, subprocess, sysconfig
        def test_it(tmp_path):
            (tmp_path / "a.cc").write_text('#include <Python.h>\\nextern "C" int f() { return 4; }')
            include = "-I" + sysconfig.get_path("include")
            subprocess.run(["g++", "-shared", include, "-oa.so", "a.cc"], cwd=tmp_path, check=True)
            assert ctypes.CDLL(tmp_path / "a.so").f() == 4
    """
    targets = """
        accelerator_image(name="app", stack=":cpu", base=":base")
        accelerator_tests(name="plain", stacks=[":cpu"], sources=["test_it.py"])
    """
    repo.adopt({"test_it.py": f"{code}    # {uuid.uuid4()}"}, targets, "requirements=['triton']")
    repo.pants("test", "toy:plain")
    assert "call a compiler" not in repo.pants("package", "toy:app").output
    assert any(
        b"pkg:deb/debian/g%2B%2B" in p.read_bytes() for p in repo.root.glob("dist/**/*.json")
    )
