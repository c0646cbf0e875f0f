"""The packages, git repositories and files that the recorded locks pin by hash.

Add to them, but never change their bytes. That is why nothing here is compressed, and why the
builders in tests/support, which are free to change, are not used.
"""

import gzip
import io
import os
import subprocess
import tarfile
import zipfile

from tests.support.wheels import Wheel

GIT_URL = "file:///toys/"
MODEL = {"config.json": b"{}", "weights.bin": b"weights"}
CORPUS = b"corpus"

# A PEP 517 backend. A project's wheel holds its module.py, and how that was built.
_BACKEND = """\
import os, pathlib, tomllib, zipfile

def _project():
    project = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]
    lines = ["Metadata-Version: 2.1", f"Name: {project['name']}", "Version: 1.0"]
    lines += [f"Requires-Dist: {each}" for each in project["dependencies"]]
    return project["name"], f"{project['name']}-1.0.dist-info", "\\n".join(lines)

def prepare_metadata_for_build_wheel(metadata_directory, config_settings=None):
    _, info, metadata = _project()
    os.mkdir(f"{metadata_directory}/{info}")
    pathlib.Path(metadata_directory, info, "METADATA").write_text(metadata)
    return info

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    name, info, metadata = _project()
    built = f"BUILT = {os.getenv('FLAVOR'), config_settings or {}}\\n"
    files = {f"{name}.py": pathlib.Path("module.py").read_text() + built}
    files[f"{info}/METADATA"] = metadata
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
    files[f"{info}/RECORD"] = "".join(f"{path},,\\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(f"{wheel_directory}/{name}-1.0-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(zipfile.ZipInfo(path), text)
    return f"{name}-1.0-py3-none-any.whl"
"""

_BUILD_SCRIPT = """\
import pathlib, sys, toybuild
pathlib.Path("module.py").write_text(pathlib.Path(sys.argv[1], "value.py").read_text())
toybuild.build_wheel(sys.argv[2])
"""


def main_index():
    return [
        _wheel("app", requires=["old<2", "heavy", "bloat", "plugin; extra == 'more'"]),
        *(_wheel(name) for name in ("bloat", "heavy", "light", "plugin", "trainer", "header")),
        *(_wheel(name, version) for name in ("old", "capped", "pinned") for version in "123"),
        _wheel("sloppy", files={"sloppy.py": "", "stray.py": ""}),
        _wheel("toybuild", files={"toybuild.py": _BACKEND}),
        _sdist("legacy", "plugin"),
    ]


def named_index():
    return [_wheel("special")]


def make_repositories(directory):
    """Each is at GIT_URL + its name, once git is told that GIT_URL means `directory`."""
    ext = {f"python/{name}": text for name, text in _project("ext", "plugin").items()}
    _commit(directory / "ext", "heads/main", ext)
    _commit(directory / "ext", "pull/1/head", {"python/module.py": "FIRST = 1\n\n\n\nSECOND = 2\n"})
    _commit(directory / "core", "heads/main", {**_project("core"), "build.py": _BUILD_SCRIPT})
    _commit(directory / "compiler", "heads/main", {"value.py": "COMPILED = True\n"})


def _project(name, *dependencies):
    return {
        "pyproject.toml": (
            f'[project]\nname = "{name}"\nversion = "1.0"\ndependencies = {list(dependencies)}\n'
            '[build-system]\nrequires = ["toybuild"]\nbuild-backend = "toybuild"\n'
        ),
        "module.py": "FIRST = 1\n\n\n\nSECOND = 1\n",
    }


def _wheel(name, version="1", files=None, requires=()):
    info = f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += ["Provides-Extra: more", *(f"Requires-Dist: {each}" for each in requires)]
    members = {
        **(files or {f"{name}.py": f"VERSION = {version}\n"}),
        f"{info}/METADATA": "".join(f"{line}\n" for line in metadata),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    members[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*members, f"{info}/RECORD"])
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, text in members.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return Wheel(name, version, f"{name}-{version}-py3-none-any.whl", buffer.getvalue())


def _sdist(name, *dependencies):
    buffer = io.BytesIO()
    with (
        gzip.GzipFile(fileobj=buffer, mode="wb", compresslevel=0, mtime=0) as stream,
        tarfile.open(fileobj=stream, mode="w", format=tarfile.USTAR_FORMAT) as archive,
    ):
        for path, text in _project(name, *dependencies).items():
            member = tarfile.TarInfo(f"{name}-1.0/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return Wheel(name, "1.0", f"{name}-1.0.tar.gz", buffer.getvalue())


def _commit(directory, ref, files):
    """On top of main, unless it is main. fast-import takes nothing from git's settings."""
    stream = f"commit refs/{ref}\ncommitter Toy <toy@example.com> 0 +0000\ndata 5\nToys\n"
    if ref != "heads/main":
        stream += "from refs/heads/main^0\n"
    for path, text in files.items():
        stream += f"M 100644 inline {path}\ndata {len(text)}\n{text}\n"
    git, environ = ["git", f"--git-dir={directory}"], {"PATH": os.environ["PATH"]}
    directory.mkdir(parents=True, exist_ok=True)
    if not (directory / "HEAD").exists():
        subprocess.run([*git, "init", "-q", "--bare", "-b", "main"], env=environ, check=True)
    subprocess.run([*git, "fast-import", "--quiet"], input=stream.encode(), env=environ, check=True)
