"""Images on toy bases. A vendor's Python makes most of them quick: no interpreter is added."""

import json
import os
import tarfile
from dataclasses import replace
from itertools import cycle

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from gusset.errors import GussetError
from gusset.images import record
from gusset.images.build import MAX_LAYERS, build
from gusset.images.grouping import group_chain
from gusset.images.layouts import write_layout
from gusset.layers.layer import Entry
from gusset.model.images.image import Base, ImageRequest, PackageOrigin, Settings, Stage, Variant
from gusset.model.references import Reference
from gusset.model.stacks.pins import Environment, Interpreter
from tests.support import images
from tests.support.stores import PYTHON
from tests.support.toy_images import glibc, installed, system_python, toy_layout
from tests.support.wheels import wheel

SITE = "usr/local/lib/python3.12/dist-packages"
REQUIRED = "-r requirements"


class Builder:
    def __init__(self, client, registry, index, tmp_path):
        self.context = client(index_url=index.url)
        self.registry, self.index, self.directory = registry, index, tmp_path
        self.bases, self.compiler = 0, PYTHON

    def base(self, *layers, python="python3", options=(), **settings):
        self.bases += 1
        name, store = f"{self.registry.address}/vendor:{self.bases}", self.context.store
        images.push(
            toy_layout(store, self.directory / "base", *layers, **settings).directory,
            name,
            *options,
        )
        digest = self.registry.tags("vendor")[str(self.bases)]
        reference = replace(Reference.parse(name, "test"), digest=digest)
        return Base("toy:base", reference, python=python)

    def stack(self, *wheels):
        """Each is a wheel, or a wheel and the names of those that require it."""
        pairs = [each if isinstance(each, tuple) else (each,) for each in wheels]
        self.index.add(*(each for each, *_ in pairs))
        return Environment("toy:stack", PYTHON, tuple(each.pin(*via) for each, *via in pairs))

    def build(self, base, *stacks, stages=(), sources=(), accelerator="cpu", **fields):
        stages = stages or tuple(Stage("toy:image") for _ in stacks)
        stages = (*stages[:-1], replace(stages[-1], settings=fields.pop("settings", Settings())))
        variants = (Variant("linux/amd64", base, stacks, sources),)
        request = ImageRequest(
            "image", accelerator, stages, variants, self.compiler, "tests", **fields
        )
        self.built = build(self.context, request, self.directory / "inputs")
        (self.image,) = self.built.images
        layout = write_layout(self.context.store, [self.image], "image", self.directory / "image")
        return layout.directory

    def unpacked(self, layout):
        return images.unpack(layout, "image", self.directory / "bundle") / "rootfs"


@pytest.fixture
def builder(client, registry, serve, tmp_path):
    return Builder(client, registry, serve(), tmp_path)


@pytest.fixture
def plain(builder):
    return builder.base([*glibc(), *system_python()])


def large(name, version="1.0"):
    return wheel(name, version, {f"{name}/v{version}": os.urandom(16_100_000)})


def test_a_deep_chain_stays_within_the_layer_limit():
    wheels = [wheel(f"wheel{number}").pin() for number in range(600)]
    sizes = [dict(zip(wheels[: 100 * depth], cycle([10**8, 10**3]))) for depth in range(1, 7)]
    groups = [group for stage in group_chain(sizes, base_layers=12) for group in stage]
    assert 12 + len(groups) < MAX_LAYERS and sum(map(len, groups)) == 600


def test_another_build_of_the_same_python_gives_the_same_image(builder, plain):
    """That is what a machine of another kind compiles the bytecode with."""
    stack = builder.stack(wheel("lib"))
    before = builder.build(plain, stack).joinpath("index.json").read_bytes()
    builder.compiler = Interpreter(tuple(pin for pin in PYTHON.packages if pin.name != "tk"))
    assert builder.compiler.key != PYTHON.key
    assert builder.build(plain, stack).joinpath("index.json").read_bytes() == before


def test_a_child_shares_layers_and_hides_no_version(builder, plain):
    small = [wheel(f"small{number}") for number in range(20)]
    jax, te = large("jax"), large("te")
    parent = builder.stack(jax, te, wheel("dropped"), *small)
    child = builder.stack(jax, te, wheel("dropped"), wheel("maxtext"), *small)
    patched = builder.stack(jax, large("te", "2.0"), wheel("small0", "2.0"), *small[1:])

    builder.build(plain, parent)
    below = builder.image.layers[:-1]  # The last is its record.
    builder.build(plain, parent, child)
    assert builder.image.layers[: len(below)] == below
    new = [
        layer.contents for layer in builder.image.layers if layer.digest in builder.built.written
    ]
    assert new == ["maxtext 1.0", "record and SBOM"]

    layout = builder.build(plain, parent, child, patched)
    names = [member.name.removeprefix(f"{SITE}/") for member, _ in images.listing(layout)]
    versions = sorted(name for name in names if name.endswith(".dist-info"))
    assert versions == sorted(f"{pin.name}-{pin.version}.dist-info" for pin in patched.packages)
    assert "te/v2.0" in names and "te/v1.0" not in names
    assert len(set(below) - set(builder.image.layers)) <= 3  # Those of te, small0 and dropped.
    assert builder.built.notes == ("Not inherited, because toy:stack lacks them: dropped, maxtext",)


def test_a_stack_adds_to_a_vendors_python_and_leaves_its_jax(builder):
    base = builder.base(
        [*glibc(), *system_python(), *installed("jax", "0.8.1.dev5"), *installed("gone", "1")],
        [Entry.whiteout(f"{SITE}/gone"), Entry.whiteout(f"{SITE}/gone-1.dist-info")],
        installed("fsspec", "1.0", site="usr/lib/python3/dist-packages"),
        Env=["PATH=/bin", "XLA_FLAGS=tuned"],
        Entrypoint=["/opt/vendor/start"],
    )
    flax = wheel("flax", requires=["jax>=0.8.1", "jax>=9; extra == 'x'"], scripts={"flax": "f:g"})
    stack = builder.stack(
        *(flax, wheel("gone"), wheel("fsspec"), (wheel("gcsfs"), "fsspec")),
        (wheel("jax", "0.9"), REQUIRED, "flax"),
        (wheel("jax-cuda13-plugin"), "jax"),
        (wheel("nvidia-cublas"), "jax-cuda13-plugin"),
    )
    root = builder.unpacked(builder.build(base, stack))
    assert {path.name for path in (root / SITE).glob("*.dist-info")} == {
        f"{name}.dist-info" for name in ("jax-0.8.1.dev5", "flax-1.0", "gcsfs-1.0", "gone-1.0")
    }
    assert (root / SITE / "jax/__init__.py").read_text() == "vendor"
    assert (root / "usr/local/bin/flax").read_text().startswith("#!/bin/python3\n")
    assert (root / "bin").is_symlink() and not (root / "opt").exists()
    assert not any("jax" in name or "nvidia" in name for name in builder.index.downloads())
    settings = builder.image.settings
    assert settings["Entrypoint"] == ["/opt/vendor/start"]
    assert {"PATH=/usr/local/bin:/bin", "XLA_FLAGS=tuned"} <= set(settings["Env"])
    assert builder.built.notes == ("Kept as the base has them: jax 0.8.1.dev5 (locked: 0.9)",)


def test_a_vendors_virtualenv_gets_the_packages(builder):
    site = "opt/env/lib/python3.12/site-packages"
    venv = [
        Entry("opt/env/pyvenv.cfg", b"home = /usr/bin\nversion = 3.12.3\n"),
        Entry.symlink("opt/env/bin/python3", "/usr/bin/python3"),
        *installed("jax", "0.8", site=site),
        *installed("flax", "0.1"),  # The system's, which the virtualenv cannot see.
    ]
    base = builder.base([*glibc(), *system_python(), *venv], Env=["PATH=/opt/env/bin:/bin"])
    root = builder.unpacked(builder.build(base, builder.stack(wheel("jax"), wheel("flax"))))
    found = {path.name for path in (root / site).glob("*.dist-info")}
    assert found == {"jax-0.8.dist-info", "flax-1.0.dist-info"}


def test_a_vendors_package_is_replaced_only_on_request(builder):
    numpy = installed("numpy", "1.26", "numpy/old.py", "shared/numpy.py", "../../../bin/f2py")
    others = [*installed("tensorflow", "2", "tensorflow/core.so"), *installed("a", "1", "shared/a")]
    base = builder.base([*glibc(), *system_python(), *numpy, *others])
    stack = builder.stack(
        wheel("flax", requires=["numpy>=2"]),
        (wheel("numpy", "2.0"), "flax"),
        wheel("tensorflow-cpu", files={"tensorflow/core.so": "cpu"}),
    )
    with pytest.raises(GussetError, match=r"flax 1.0 needs numpy>=2, and the base has numpy 1.26"):
        builder.build(base, stack, replaced_packages=("tensorflow",))
    with pytest.raises(GussetError, match=r"core.so, which belongs to the base's tensorflow"):
        builder.build(base, stack, replaced_packages=("numpy",))

    root = builder.unpacked(builder.build(base, stack, replaced_packages=("numpy", "tensorflow")))
    assert [path.name for path in (root / SITE).glob("numpy-*")] == ["numpy-2.0.dist-info"]
    assert (root / SITE / "tensorflow/core.so").read_text() == "cpu"
    assert [path.name for path in (root / SITE / "shared").iterdir()] == ["a"]
    assert (
        not (root / SITE / "numpy/old.py").exists() and not (root / "usr/local/bin/f2py").exists()
    )


@pytest.mark.parametrize(
    ("files", "python", "message"),
    [
        ([Entry("lib/ld-musl-x86_64.so.1")], "", "has musl, not glibc"),
        ([Entry("static")], "", "has no glibc"),
        (glibc("2.31"), "", r"new 1.0 needs glibc 2.34, and the base of toy:image has 2.31"),
        ([*glibc(), Entry("../outside")], "", "would be written outside its directory"),
        ([*glibc(), Entry("opt/venv/bin/python")], "", 'already has /opt/venv.*\n.*python="'),
        ([*glibc(), *system_python("3.10")], "python3", "is Python 3.10, and the stack is locked"),
        ([*glibc(), *system_python()], "/bin/pithon", "one of: /usr/bin/python3.12"),
    ],
)
def test_an_unsuitable_base_is_refused(builder, files, python, message):
    stack = builder.stack(wheel("new", tag="py3-none-manylinux_2_34_x86_64"))
    with pytest.raises(GussetError, match=message):
        builder.build(builder.base(files, python=python), stack)


def test_a_base_with_zstd_layers(builder, tmp_path):
    options = ["--dest-compress-format=zstd"]
    base = builder.base([*glibc(), *system_python()], options=options)
    layout = builder.build(base, builder.stack(wheel("flax")))
    assert builder.image.layers[0].media_type.endswith("+zstd")
    images.push(layout, f"{builder.registry.address}/result:1")
    images.validate(f"{builder.registry.address}/result:1", tmp_path / "copy")


def test_settings_and_extra_files(builder, plain, tmp_path):
    script = tmp_path / "inputs/0/files/toy/start"
    script.parent.mkdir(parents=True)
    script.write_text("#!/bin/sh")
    script.chmod(0o700)
    stage = Stage("toy:image", files=(("/bin/start", "toy/start"), ("/tmp/x", "toy/start")))
    settings = Settings(("start",), None, (("A", "$B c"),), (("team", "ml"),), "1234:5", "/work")
    stack = builder.stack(wheel("flax"))
    layout = builder.build(plain, stack, stages=(stage,), settings=settings, accelerator="cuda13")

    config = images.read(layout)[1]["config"]
    assert (config["Entrypoint"], config["User"], config["WorkingDir"]) == (
        ["start"],
        "1234:5",
        "/work",
    )
    assert "Cmd" not in config
    expected = {
        "A=$B c",
        "HOME=/tmp",
        "NVIDIA_VISIBLE_DEVICES=all",
        "NVIDIA_REQUIRE_CUDA=cuda>=13.0",
    }
    assert expected <= set(config["Env"])
    assert config["Labels"]["team"] == "ml"
    assert config["Labels"]["org.opencontainers.image.base.digest"] == plain.source.digest
    last = {member.name: member for member, _ in images.listing(layout)}
    assert last["bin"].type == tarfile.SYMTYPE and last["usr/bin/start"].mode == 0o755
    assert last["tmp"].mode == 0o1777

    with pytest.raises(GussetError, match=r"no user 'ubunto'.*Did you mean 'ubuntu'"):
        builder.build(plain, stack, settings=Settings(user="ubunto"))


def test_the_record_and_the_sbom(builder):
    base = builder.base([*glibc(), *system_python(), *installed("jax", "0.8+nv")])
    t5x = wheel("t5x")
    stack = builder.stack(t5x, (wheel("seqio"), "t5x"))
    source = PackageOrigin("t5x", "https://git.test/t5x", "c" * 40, (("pull/1/head", "d" * 64),))
    layout = builder.build(base, stack, sources=(source,))
    files = {f"/{member.name}": content for member, content in images.listing(layout)}

    packages = {each["name"]: each for each in json.loads(files[record.RECORD_PATH])["packages"]}
    assert packages["jax"] == {"name": "jax", "version": "0.8+nv", "from_base": True}
    assert packages["t5x"]["sha256"] == t5x.pin().sha256
    assert packages["t5x"]["source"]["commit"] == "c" * 40
    assert packages["t5x"]["source"]["patches"] == [{"origin": "pull/1/head", "sha256": "d" * 64}]

    outer = json.dumps(
        record.bill_of_materials(builder.built.records, builder.image.manifest.digest)
    )
    for text in (files[record.SBOM_PATH].decode(), outer):
        assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    sbom = json.loads(outer)
    assert {each["purl"] for each in sbom["components"] if "purl" in each} == {
        *("pkg:pypi/jax@0.8%2Bnv", "pkg:pypi/seqio@1.0", "pkg:pypi/t5x@1.0"),
        "pkg:deb/ubuntu/libc6@2?distro=ubuntu-24.04&upstream=libc6%402",
    }
    edge = {"ref": "linux/amd64/pypi/t5x", "dependsOn": ["linux/amd64/pypi/seqio"]}
    assert edge in sbom["dependencies"]


def test_a_syntax_error_in_own_code_is_pointed_out_each_time(builder, plain, said, tmp_path):
    code = tmp_path / "inputs/0/code"
    code.mkdir(parents=True)
    (code / "good.py").write_text("x = 1\n")
    (code / "bad.py").write_text("x = 1\ndef (\n")
    for _ in range(2):
        builder.build(plain, builder.stack(), stages=(Stage("toy:image", code_digest="1"),))
    warnings = [line for line in said if line.startswith("Warning")]
    assert len(warnings) == 2 and all("bad.py:2: invalid syntax" in line for line in warnings)
