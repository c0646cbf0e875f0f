"""What ordinary programs expect of an image."""

import json
import subprocess

import pytest

from tests.support import images
from tests.support.native import shared_object
from tests.support.wheels import wheel


@pytest.fixture
def package(repo, index, tmp_path):
    repo.copy_base_lock()

    def build(*wheels, fails=False, **fields):
        index.add(*wheels)
        repo.write(
            {
                "toy/BUILD": f"""
                    accelerator_stack(
                        name="cpu", accelerator="cpu", requirements={[each.name for each in wheels]}
                    )
                    debian_base(name="base", platforms=["linux/amd64", "linux/arm64"])
                    accelerator_image(name="image", stack=":cpu", base=":base", **{fields})
                """
            }
        )
        repo.lock("cpu")
        return repo.pants("package", "toy:image", fails=fails).output

    return build


def unpack(repo, tmp_path):
    return images.unpack(repo.root / "dist/toy/image.oci", "image", tmp_path / "bundle")


def test_libraries_python_and_a_name_are_found_whoever_runs_it(repo, package, tmp_path):
    package()
    bundle = unpack(repo, tmp_path)
    code = "import ctypes.util; print(ctypes.util.find_library('c'))"
    assert images.run(bundle, "python", "-c", code).stdout == "libc.so.6\n"
    for shell in (("bash", "-lc"), ("env", "-i", "bash", "-c")):
        prefix = images.run(bundle, *shell, "python3 -c 'import sys; print(sys.prefix)'").stdout
        assert prefix == "/opt/venv\n"
    code = "import getpass, os; os.mkdir(os.path.expanduser('~/.cache')); print(getpass.getuser())"
    assert images.run(bundle, "python", "-c", code, user=4321).stdout == "4321\n"
    own = ("env", "HOME=/mine", "python", "-c", "import os; print(os.environ['HOME'])")
    assert images.run(bundle, *own, user=4321).stdout == "/mine\n"


def test_a_named_user_a_writable_directory_and_an_init(repo, package, tmp_path):
    fields = {"users": {"ml": "1500"}, "user": "ml", "writable_directories": ["/data", "/tmp"]}
    package(**fields, init=True, entrypoint=["python", "-u", "-c"])
    layout, bundle = repo.root / "dist/toy/image.oci", unpack(repo, tmp_path)
    owners = {member.name.strip("/"): member.uid for member, _ in images.listing(layout)}
    assert [owners[path] for path in ("data", "home/ml", "home", "tmp")] == [1500, 1500, 0, 0]
    assert images.run(bundle, "id", "ml").stdout.startswith("uid=1500(ml) gid=1500(ml)")

    # The program signals process 1, and leaves it an orphan to reap.
    program = (
        "import os, time; os.system('true &'); time.sleep(0.5)\n"
        "print(sum(map(str.isdigit, os.listdir('/proc')))); os.kill(1, 15); time.sleep(60)"
    )
    entrypoint = images.read(layout)[1]["config"]["Entrypoint"]
    command = [*images.sandbox(bundle), "--as-pid-1", *entrypoint, program]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (143, "2\n")

    assert "has the user nobody as 65534" in package(users={"ml": "65534"}, fails=True)
    assert "has no group 'mll'" in package(user="1500:mll", fails=True)
    assert "/bin/sh, which is a file" in package(writable_directories=["/bin/sh"], fails=True)


def test_a_missing_library_is_named_with_its_wheel_and_its_package(repo, package, tmp_path):
    needs = ("libxcb.so.1", "libz.so.1", "libcuda.so.1")
    viewer = wheel("viewer", files={"viewer.abi3.so": shared_object(tmp_path, "viewer", *needs)})
    assert "libxcb.so.1, in Debian's libxcb1: for viewer 1.0" in package(viewer, fails=True)
    assert not (repo.root / "dist/toy/image.oci").exists()
    assert "libxcb" not in package(viewer, optional_libraries=["libxcb.*"])
    summary = json.loads((repo.root / "dist/toy/image.json").read_text())
    assert [each["library"] for each in summary["missing_libraries"]] == ["libxcb.so.1"]
    repo.write({"toy/lib/BUILD": "file(name='xcb', source='xcb')", "toy/lib/xcb": ""})
    for directory, is_found in (("/usr/lib", True), ("/opt", False)):
        files = {f"{directory}/libxcb.so.1": "toy/lib:xcb"}
        output = package(viewer, extra_files=files, fails=not is_found)
        assert ("lacks libraries" not in output) == is_found


def test_a_library_that_gusset_loads_ahead_is_not_missing(repo, package, tmp_path):
    runpath = ["-Wl,--enable-new-dtags,-rpath,$ORIGIN"]  # It hides the interpreter's directory.
    content = shared_object(tmp_path, "_XLAC", "libpython3.12.so.1.0", flags=runpath)
    files = {"_XLAC.abi3.so": content}
    assert "libpython3.12.so.1.0: for other" in package(wheel("other", files=files), fails=True)
    package(wheel("torch_xla", files=files))
    code = "try: import _XLAC\nexcept ImportError as error: print(error)"
    error = images.run(unpack(repo, tmp_path), "python", "-c", code).stdout
    assert "does not define module export function" in error  # So it was loaded.
