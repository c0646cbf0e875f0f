"""Locking for arm64 and macOS, and on arm64. No test runs arm64's code."""

import os
import struct
from dataclasses import replace
from pathlib import Path

import pytest

from gusset import bootstrap
from gusset.errors import GussetError
from gusset.model import sandboxes, toolchains
from gusset.model.bases import DebianPins, debian_pins_file
from gusset.model.builds import requirements_file
from gusset.model.locking import Policy
from gusset.model.platforms import AMD64, ARM64, MACOS, PLATFORMS
from gusset.model.projects import Project, ProjectTree
from gusset.model.stacks import own_locks
from gusset.model.stacks.inheritance import inherit
from gusset.model.stacks.lockfile import Lock
from gusset.sandboxes.probing import ensure_bubblewrap
from gusset.stacks.generate import generate
from gusset.stacks.projects import locking as projects
from tests.support.locking import lock, pins, stack, versions
from tests.support.projects import Upstream, project, sdist
from tests.support.stores import context_for, outer_context
from tests.support.wheels import wheel

BOTH = tuple(PLATFORMS)
TAGS = {AMD64: "py3-none-manylinux2014_x86_64", ARM64: "py3-none-manylinux2014_aarch64"}
TOOLS = {platform: wheel("tool", tag=tag) for platform, tag in TAGS.items()}


def move_to_arm64(monkeypatch):
    uname = os.uname_result((*os.uname()[:4], ARM64.machine))
    monkeypatch.setattr(os, "uname", lambda: uname)


def test_all_that_gusset_runs_on_is_pinned_for_arm64():
    assert "aarch64" in bootstrap.UNPACKERS[ARM64.slug][0]
    for name, roots in (("gusset", own_locks.LIBRARIES.values()), ("pants", ["pantsbuild-pants"])):
        ours, theirs = (own_locks.environment(name, roots, platform=p) for p in (ARM64, AMD64))
        assert not any(pin.needs_build or "x86" in pin.filename for pin in ours.packages)
        # Or else the two would write different layers.
        assert set(map(str, ours.packages)) - set(map(str, theirs.packages)) <= {"psutil 6.1.1"}
    zlibs = (own_locks.environment("gusset", [], platform=p).interpreter for p in (ARM64, AMD64))
    assert len({dict(python.compiler_versions)["libzlib"] for python in zlibs}) == 1

    sandbox = Lock.read(replace(sandboxes.lockable(), platforms=(ARM64.name,)), Path())
    debian = replace(sandbox, must_be_fresh=True).json(debian_pins_file(ARM64), DebianPins)
    assert dict(debian.choices).keys() >= set(sandboxes.BUILD_PACKAGES)
    program = ensure_bubblewrap(outer_context(), ())
    assert os.access(program, os.X_OK)
    assert struct.unpack_from("<4s14xH", program.read_bytes()) == (b"\x7fELF", 183)  # AArch64.


def test_a_stack_gets_interpreters_that_write_the_same_bytecode(serve, store):
    spec = stack("app", platforms=BOTH)
    generated = generate(
        context_for(store, serve(wheel("app")).url), spec, Lock(spec, {}), Policy()
    )
    one, other = map(Lock(spec, generated.files).interpreter, (AMD64, ARM64))
    assert one.compiler_key == other.compiler_key and one.key != other.key


def test_a_build_is_pinned_for_each_platform_alike_on_either_machine(serve, store, monkeypatch):
    index = serve(sdist("ext", build_requires=["helper"]), wheel("helper"))
    index.add(sdist("rare"), wheel("rare", tag=TAGS[AMD64]))
    context, spec = context_for(store, index.url), stack("ext", "rare", platforms=BOTH)
    generated = lock(context, spec)
    builds = {name for name in generated.files if name.startswith("builds/")}
    assert builds == {"builds/ext.txt", "builds/ext.linux-arm64.txt", "builds/rare.linux-arm64.txt"}
    move_to_arm64(monkeypatch)
    assert lock(context, spec).files == generated.files
    assert Lock(spec, generated.files).pins(requirements_file("ext")) == (wheel("helper").pin(),)


def test_a_build_has_its_own_platforms_wheels(serve, store):
    index = serve(sdist("ext", requires=["tool"]), *TOOLS.values())
    spec = stack("ext", platforms=BOTH)
    locked = Lock(spec, lock(context_for(store, index.url), spec).files)
    for platform, tool in TOOLS.items():
        assert locked.pins(requirements_file("ext", platform)) == (tool.pin(),)


def test_a_project_is_locked_for_its_stacks_platforms_and_keeps_them(
    serve, store, tmp_path, capsys
):
    index = serve(*TOOLS.values(), wheel("rare", tag=TAGS[AMD64]))
    files = {**project("ext", build_requires=["tool"]), "kernel.c": ""}
    Upstream(tmp_path / "repo", files)
    context = context_for(store, index.url, build_root=str(tmp_path / "repo"))
    tree, empty = ProjectTree(Project("", "ext"), tuple(files)), Lock(Project("", "ext"), {})

    def locked(tree, old, *stacks):
        return Lock(tree.project, projects.generate(context, tree, old, Policy(), stacks).files)

    assert not any("arm64" in name for name in locked(tree, empty, stack()).files)
    both = locked(tree, empty, stack(platforms=BOTH))
    assert {p: both.packages(p) for p in TOOLS} == {p: (TOOLS[p].pin(),) for p in TOOLS}
    for platform in TOOLS:
        name = toolchains.file_for(platform=platform)
        tools = (*toolchains.own_tools("", platform), *toolchains.tools_in(both, name))
        assert tuple(tool.name for tool in tools) == toolchains.OWN_TOOLS
    assert locked(tree, both).files == both.files

    rare = replace(tree, project=replace(tree.project, requires=("rare",)))
    with pytest.raises(GussetError, match="that have linux-arm64 in their names"):
        locked(rare, both)
    assert (
        locked(rare, empty, stack(platforms=BOTH)).files.keys() == locked(tree, empty).files.keys()
    )
    assert "It is locked without linux/arm64" in capsys.readouterr().err


def test_macos_gets_its_own_wheels_at_the_versions_of_linux(serve, store):
    tags = ["11_0_arm64", "14_0_arm64", "10_9_universal2", "11_0_x86_64"]
    builds = [wheel("app", tag=f"py3-none-macosx_{tag}", requires=["new"]) for tag in tags]
    index = serve(wheel("app", tag=TAGS[AMD64]), *builds)
    index.add(wheel("app", "2.0", tag="py3-none-macosx_11_0_arm64"))
    index.add(wheel("new", tag="py3-none-macosx_14_0_arm64"))
    index.add(wheel("new", "2.0", tag="py3-none-macosx_15_0_arm64"))
    context, spec = context_for(store, index.url), stack("app", macos=True)
    generated = lock(context, spec, upgrade=["app"])
    assert versions(spec, generated, MACOS) == {"app": "1.0", "new": "1.0"}
    assert pins(spec, generated, MACOS)["app"] == builds[0].pin()
    assert spec.inputs != stack("app").inputs
    with pytest.raises(GussetError, match="is for cuda13, which no Mac has"):
        lock(context, replace(spec, accelerator="cuda13"))


def test_a_child_has_macos_only_from_its_parent():
    assert inherit(stack(macos=True), stack(platforms=())).macos
    assert not inherit(stack(macos=True), stack()).macos
    with pytest.raises(GussetError, match="cannot add macos/arm64"):
        inherit(stack(), stack(macos=True))
