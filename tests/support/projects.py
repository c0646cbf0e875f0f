"""Toy projects to build: as files, as sdists and as git repositories."""

import io
import subprocess
import tarfile
import textwrap

from tests.support.wheels import Wheel

# A whole PEP 517 backend, so that toy builds need no setuptools. `setup.py` may set REQUIRES, and
# may define build() to give the text of the module.
BACKEND = """\
import os, pathlib, runpy, zipfile

def _project():
    setup = runpy.run_path("setup.py")
    info = f"{setup['NAME']}-{setup['VERSION']}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {setup['NAME']}", f"Version: {setup['VERSION']}"]
    return setup, info, "\\n".join(lines + [f"Requires-Dist: {r}" for r in setup["REQUIRES"]])

def prepare_metadata_for_build_wheel(metadata_directory, config_settings=None):
    _, info, metadata = _project()
    os.mkdir(f"{metadata_directory}/{info}")
    pathlib.Path(metadata_directory, info, "METADATA").write_text(metadata)
    return info

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    setup, info, metadata = _project()
    name = f"{setup['NAME']}-{setup['VERSION']}-{setup.get('TAG', 'py3-none-any')}.whl"
    text = setup["build"]() if "build" in setup else pathlib.Path("module.py").read_text()
    files = {f"{setup['NAME']}.py": text, f"{info}/METADATA": metadata}
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n"
    files[f"{info}/RECORD"] = "".join(f"{path},,\\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(f"{wheel_directory}/{name}", "w") as wheel:
        for path, body in files.items():
            wheel.writestr(zipfile.ZipInfo(path), body)
    return name
"""

MODULE = "FIRST = 1\n" + "#\n" * 8 + "SECOND = 1\n"


def project(name, version="1.0", *, requires=(), build_requires=(), setup=""):
    return {
        "pyproject.toml": (
            f"[build-system]\nrequires = {list(build_requires)}\n"
            'build-backend = "backend"\nbackend-path = ["."]\n'
        ),
        "backend.py": BACKEND,
        "setup.py": f"NAME, VERSION, REQUIRES = {name!r}, {version!r}, {list(requires)}\n"
        + textwrap.dedent(setup),
        "module.py": MODULE,
    }


def sdist(name, version="1.0", files=None, **options):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in (files or project(name, version, **options)).items():
            info = tarfile.TarInfo(f"{name}-{version}/{path}")
            info.size = len(text.encode())
            archive.addfile(info, io.BytesIO(text.encode()))
    return Wheel(name, version, f"{name}-{version}.tar.gz", buffer.getvalue())


class Upstream:
    def __init__(self, directory, files):
        self.directory, self.url = directory, str(directory)
        directory.mkdir()
        self.git("init", "-q", "-b", "main")
        self.commit(files)

    def git(self, *arguments):
        settings = ("user.name=Test", "user.email=test@example.com", "protocol.file.allow=always")
        command = ["git", *(word for each in settings for word in ("-c", each)), *arguments]
        return subprocess.check_output(command, cwd=self.directory, text=True)

    def write(self, files):
        for name, text in files.items():
            (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
            (self.directory / name).write_text(text)

    def commit(self, files):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-qm", "A change", "--allow-empty")
        return self.git("rev-parse", "HEAD").strip()

    def propose(self, ref, files):
        """Commit to a ref beside main, as a pull request is, and return the commit as a patch."""
        self.git("checkout", "-q", "--detach")
        self.git("update-ref", f"refs/{ref}", self.commit(files))
        patch = self.git("format-patch", "-1", "--stdout")
        self.git("checkout", "-q", "main")
        return patch


EXTENSION = """
    #include <Python.h>
    static PyObject *answer(PyObject *self, PyObject *none) { return PyLong_FromLong(42); }
    static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS}, {0}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_speed", 0, -1, methods};
    PyMODINIT_FUNC PyInit__speed(void) { return PyModule_Create(&module); }
"""
_BACKENDS = {
    "setuptools": "setuptools.build_meta",
    "hatchling": "hatchling.build",
    "maturin": "maturin",
    "flit-core": "flit_core.buildapi",
    "poetry-core": "poetry.core.masonry.api",
}


def pyproject(name, rest="", requires=("setuptools",)):
    """For a real backend. `rest` goes on in the table [project]."""
    return (
        f'[build-system]\nrequires = {list(requires)}\nbuild-backend = "{_BACKENDS[requires[0]]}"\n'
        f'[project]\nname = "{name}"\n'
        + ("" if "dynamic" in rest else 'version = "1.0"\n')
        + textwrap.dedent(rest)
    )
