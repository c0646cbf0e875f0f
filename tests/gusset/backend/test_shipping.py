"""Chains, registry bases, publish, run and PEX files, through Pants."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from gusset.images import oci
from gusset.images.layouts import write_layout
from gusset.images.record import RECORD_PATH
from gusset.layers.layer import Layer
from gusset.model.platforms import AMD64, ARM64
from tests.support import engines, images
from tests.support.projects import Upstream, project
from tests.support.registries import PASSWORD, USER, Proxy, Registry, docker_config
from tests.support.repo import BASE
from tests.support.toy_images import glibc, installed, system_python, toy_layout
from tests.support.wheels import wheel


@pytest.fixture
def registry(tmp_path):
    with Registry(tmp_path / "registry") as started:
        yield started


def summary(repo, name):
    return json.loads((repo.root / f"dist/toy/{name}.json").read_text())


def publish_vendor_image(repo, tmp_path, name, *options, jax="0.8", platforms=(AMD64,)):
    files = [*glibc(), *system_python(), *installed("jax", jax)]
    layout = toy_layout(repo.store, tmp_path / "vendor", files, platforms=platforms)
    images.push(layout.directory, name, *options)
    return layout


def test_a_chain_runs_and_serves_as_a_vendors_image(repo, index, registry, tmp_path):
    repo.copy_base_lock()
    index.add(wheel("jax"), wheel("te"), wheel("flax", requires=["jax"]))
    declared = f"""
        {BASE}
        python_sources(name="code")
        file(name="motd", source="motd")
        accelerator_stack(
            name="jax", accelerator="cuda13", requirements=["jax"], waive=["runtime"]
        )
        accelerator_stack(name="te", extends=":jax", requirements=["te"])
        accelerator_stack(name="flax", accelerator="cpu", requirements=["flax"])
        accelerator_image(
            name="jax-image", stack=":jax", base=":base", dependencies=["./first.py:code"],
            env={{"A": "parent", "B": "parent"}}, extra_files={{"/etc/motd": ":motd"}},
        )
        accelerator_image(
            name="te-image", stack=":te", base=":jax-image", dependencies=["./second.py:code"],
            system_packages=["libaio1"], env={{"B": "child"}}, user="nobody",
            entrypoint=["python", "-m", "toy.second"], cmd=["default"],
        )
        base_image(name="vendor", reference="{registry.address}/jax-image", python="python3")
        accelerator_image(name="added", stack=":flax", base=":vendor")
    """
    second = """
        import ctypes, getpass, os, shutil, sys, te, toy.first
        ctypes.CDLL("libaio.so.1")
        print(getpass.getuser(), *map(os.getenv, ("A", "B", "JAX_PLATFORMS")), sys.argv[1:])
        print(open("/etc/motd").read(), shutil.disk_usage("/dev/shm").total >> 30, input())
        print(os.listdir("toy").count("motd"))
        sys.exit(7)
    """
    files = {"BUILD": declared, "first.py": "import jax", "second.py": second, "motd": "hello"}
    repo.write({f"toy/{name}": text for name, text in files.items()})
    repo.lock("jax", "te")
    repo.pants(f"--gusset-registry={registry.address}", "publish", "toy:jax-image")
    repo.pants("--gusset-image-archive", "package", "toy:te-image")
    parent, child = (
        [layer["digest"] for layer in summary(repo, name)["layers"]]
        for name in ("jax-image", "te-image")
    )
    assert child[:3] == parent[:3] and len(set(parent) - set(child)) == 1  # Only its record.
    images.skopeo("inspect", f"docker-archive:{repo.root}/dist/toy/te-image.tar")

    index.add(wheel("jax", "2.0"))
    repo.lock("flax")
    repo.pants("generate-lockfiles", "--resolve=vendor")
    with engines.engine("podman") as engine:
        options = {"fails": True, "stdin": "typed", **engine.variables}
        result = repo.pants("run", "toy:te-image", "--", "a b", "$HOME", **options)
        assert result.stdout == "nobody parent child cpu ['a b', '$HOME']\nhello 16 typed\n0\n"
        assert result.status == 7 and "has no GPU" in result.output
        code = "import flax, jax; print(flax.VERSION, jax.VERSION)"
        result = repo.pants("run", "toy:added", "--", "python", "-c", code, **engine.variables)
        assert result.stdout == "1.0 1.0\n"

        # A registry's base that has no Python, as nvidia/cuda has none.
        lowest = summary(repo, "jax-image")["layers"][0]
        debian = Layer(**{name: value for name, value in lowest.items() if name != "platform"})
        image = oci.Image(AMD64, (debian,), {"Env": ["CUDA_VERSION=13", "PATH=/cuda:/usr/bin"]})
        write_layout(repo.store, [image], "cuda", tmp_path / "cuda")
        images.push(tmp_path / "cuda", f"{registry.address}/cuda")
        code = "import jax, os; print(os.environ['CUDA_VERSION'], os.environ['PATH'])"
        command = (f"--gusset-base={registry.address}/cuda", "run", "toy:jax-image", "--")
        result = repo.pants(*command, "python", "-c", code, **engine.variables)
        assert result.stdout == "13 /opt/venv/bin:/cuda:/usr/bin:/usr/local/nvidia/bin\n"

    repo.write({"toy/BUILD": declared.replace("libaio1", "cowsay")})
    output = repo.pants("package", "toy:te-image", fails=True).output
    assert "lacks cowsay" in output and "generate-lockfiles --resolve=base" in output


def test_publishing_two_platforms_with_a_login(repo, index, tmp_path):
    tags = ("cp312-cp312-manylinux_2_28_x86_64", "cp312-cp312-manylinux_2_28_aarch64")
    index.add(wheel("jax"), *(wheel("native", files={"native.so": t}, tag=t) for t in tags))
    with Registry(tmp_path / "registry", auth="token") as registry:
        proxy, creds = Proxy(registry), f"{USER}:{PASSWORD}"
        name = f"{registry.address}/vendor:1"
        publish_vendor_image(
            repo, tmp_path, name, f"--dest-creds={creds}", platforms=(AMD64, ARM64)
        )
        build = f"""
            both = ["linux/amd64", "linux/arm64"]
            accelerator_stack(
                name="cpu", accelerator="cpu", requirements=["jax", "native"], platforms=both
            )
            base_image(
                name="vendor", reference="{proxy.address}/vendor:1", python="python3",
                platforms=both,
            )
            accelerator_image(
                name="image", stack=":cpu", base=":vendor", platforms=both, platform_tags=True,
                image_tags=["{{date}}-{{commit}}-{{digest}}"],
            )
            accelerator_image(name="private", stack=":cpu", base=":vendor", skip_push=True)
            accelerator_pex(name="arm", stack=":cpu", platform="linux/arm64")
        """
        repo.write({"toy/BUILD": build})
        (repo.root / "toy/locks/cpu").mkdir(parents=True)
        shutil.copy("3rdparty/locks/jax-cuda/python-linux-arm64.json", repo.root / "toy/locks/cpu")
        repo.lock("cpu")
        login = docker_config(tmp_path / "docker", proxy.address)
        repo.pants("generate-lockfiles", "--resolve=vendor", **login)
        repo.commit()

        assert "has no registry" in repo.pants("publish", "toy::", fails=True, **login).output
        publish = (f"--gusset-registry={proxy.address}/team", "publish", "toy::")
        wrong = docker_config(tmp_path / "wrong", proxy.address, "canary-wrong")
        refused = repo.pants(*publish, fails=True, **wrong).output
        assert f"docker login {proxy.address}" in refused
        output = repo.pants(*publish, **login).output
        proxy.stop()
        assert "1 mounted" in output and "canary" not in output + refused

        digest, found = summary(repo, "image")["digest"], registry.tags("team/image")
        tag = min(found, key=len)
        assert re.fullmatch(rf"\d{{4}}-\d\d-\d\d-[0-9a-f]{{12}}-{digest[7:19]}", tag)
        assert set(found) == {tag, f"{tag}-linux-amd64", f"{tag}-linux-arm64"}
        assert found[tag] == digest and not registry.tags("team/private")
        name = f"{registry.address}/team/image:{tag}"
        assert (
            len(images.validate(name, tmp_path / "copy", f"--src-creds={creds}")["manifests"]) == 2
        )

    layout = repo.root / "dist/toy/image.oci"
    for architecture, tag in zip(("amd64", "arm64"), tags):
        assert tag.encode() in [content for _, content in images.listing(layout, architecture)]
    places = [repo.root / "dist", repo.root / "toy", repo.root / ".pants.d", repo.home / ".cache"]
    leaks = subprocess.run(["grep", "-rlF", PASSWORD, *places], capture_output=True, text=True)
    assert leaks.stdout == ""
    repo.pants("package", "toy:arm")
    assert [path.name for path in repo.root.glob("dist/toy/arm.pex/.deps/native*")] == [
        f"native-1.0-{tags[1]}.whl"
    ]


def test_one_flag_swaps_the_base_and_the_record_names_commits(repo, index, registry, tmp_path):
    upstream = Upstream(tmp_path / "upstream", project("ext"))
    upstream.propose("pull/1/head", {"NEWS": "patched"})
    index.add(wheel("jax"))
    publish_vendor_image(repo, tmp_path, f"{registry.address}/vendor:1")
    build = f"""
        git_source(name="ext", url="{tmp_path}/upstream", ref="main", patches=["pull/1/head"])
        accelerator_stack(name="cpu", accelerator="cpu", requirements=["jax"], git_sources=[":ext"])
        base_image(name="vendor", reference="{registry.address}/vendor:1", python="python3")
        accelerator_image(name="image", stack=":cpu", base=":vendor")
    """
    repo.write({"toy/BUILD": build})
    repo.lock("cpu")
    repo.pants("generate-lockfiles", "--resolve=vendor")
    publish_vendor_image(repo, tmp_path, f"{registry.address}/vendor:1", jax="0.9")

    def packages(*flags):
        repo.pants(*flags, "package", "toy:image")
        files = {f"/{m.name}": text for m, text in images.listing(repo.root / "dist/toy/image.oci")}
        return {each["name"]: each for each in json.loads(files[RECORD_PATH])["packages"]}

    assert packages(f"--gusset-base=vendor={registry.address}/vendor:1")["jax"]["version"] == "0.9"
    locked = packages()
    assert locked["jax"]["version"] == "0.8"
    (pin,) = json.loads((repo.root / "toy/locks/cpu/sources.json").read_text())["pins"]["sources"]
    patch = {"origin": "pull/1/head", "sha256": pin["patches"][0]["sha256"]}
    assert locked["ext"]["source"] == {"url": "", "commit": pin["commit"], "patches": [patch]}
    flag = f"--gusset-base=vendr={registry.address}/vendor:1"
    assert "Did you mean 'vendor'" in repo.pants(flag, "package", "toy:image", fails=True).output


def test_a_pex_is_inferred_from_its_entry_point_and_runs(repo, index):
    index.add(wheel("jax"))
    repo.write(
        {
            "toy/BUILD": """
                python_sources(name="code")
                accelerator_stack(name="cpu", accelerator="cpu", requirements=["jax"])
                accelerator_pex(name="train", stack=":cpu", entry_point="toy.train:main")
            """,
            "toy/train.py": """
                import jax, sys, toy.model
                def main(): print(jax.VERSION, sys.argv[1:])
            """,
            "toy/model.py": "",
            "toy/unused.py": "",
        }
    )
    repo.lock("cpu")
    assert repo.pants("run", "toy:train", "--", "a b").stdout == "1.0 ['a b']\n"
    repo.pants("package", "toy:train")
    shipped = {path.name for path in Path(repo.root, "dist/toy/train.pex/toy").iterdir()}
    assert shipped == {"train.py", "model.py"}
    assert summary(repo, "train")["packages"] == {"jax": "1.0"}
    repo.write({"toy/model.py": "import nowhere"})
    assert "imports nowhere" in repo.pants("package", "toy:train", fails=True).output


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ('base=":image"', "in a cycle"),
        ('base=":cpu"', "which is a `accelerator_stack`"),
        ('base=":base", image_tags=["a/b"]', "'a/b' is not a valid tag"),
        ('base=":base", extra_files={"/a/../b": ":cpu"}', "Give an absolute path"),
        ('base=":base", extra_files={"/a": ":cpu"}', "no `file` or `files`"),
        ('base=":base", system_packages=["git"]', "need a `debian_base`"),
    ],
)
def test_bad_fields_are_explained(repo, fields, message):
    build = f"""
        accelerator_stack(name="cpu", accelerator="cpu")
        base_image(name="base", reference="127.0.0.1:9/base")
        accelerator_image(name="image", stack=":cpu", {fields})
    """
    repo.write({"toy/BUILD": build})
    assert message in repo.pants("package", "toy:image", fails=True).output


def test_a_file_replaces_no_directory_and_an_image_no_other(repo, registry):
    repo.copy_base_lock()
    build = """
        accelerator_stack(name="cpu", accelerator="cpu")
        debian_base(name="base", platforms=["linux/amd64", "linux/arm64"])
        file(name="note", source="note")
        same = dict(stack=":cpu", base=":base", repository="shared")
        accelerator_image(name="one", **same)
        accelerator_image(name="two", **same)
        accelerator_image(name="slip", **same, extra_files={"/tmp": ":note"})
    """
    repo.write({"toy/BUILD": build, "toy/note": ""})
    repo.lock("cpu")
    assert (
        "To put the file in it, write /tmp/" in repo.pants("package", "toy:slip", fails=True).output
    )
    publish = (f"--gusset-registry={registry.address}", "publish", "toy:one", "toy:two")
    assert (
        f"would both be published as {registry.address}/shared:latest"
        in repo.pants(*publish, fails=True).output
    )
    output = repo.pants("--gusset-image-tags=rc1", *publish, fails=True).output
    assert f"toy:one and toy:two would both be published as {registry.address}/shared:rc1" in output
    repo.pants("--gusset-image-tags=rc2", *publish[:-1])
    repo.pants("--gusset-image-tags=rc2", *publish[:-2], "toy:two")
    assert registry.tags("shared") == {"rc2": summary(repo, "two")["digest"]}
