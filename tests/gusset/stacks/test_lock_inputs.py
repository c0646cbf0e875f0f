"""The digest by which a lock is fresh."""

from dataclasses import fields

import pytest

from gusset.model.bases import DebianBase, RegistryBase
from gusset.model.projects import Project
from gusset.model.references import Reference
from gusset.model.stacks.download_locks import HubRepo, RemoteFile
from gusset.model.stacks.stack import BuildSettings, GitSource, LocalSource, Patch, Stack

SOURCE = GitSource("jax", "file:///jax", "main", "sub", (Patch("a.patch", "x/a.patch", "0"),))
BUILD = BuildSettings(
    "jax",
    requires=("cmake",),
    against=("numpy",),
    env=(("A", ""),),
    config_settings=(("b", "1"),),
    command=("make",),
    sources=(SOURCE,),
    version="1",
    dependencies=("scipy",),
)
PLAIN = Stack("x", "plain", "cpu", "3.12", ("jax",))
FULL = Stack(
    *("x", "full", "cuda13", "3.13", ("jax",)),
    constraints=("a<2",),
    overrides=("b==1",),
    excludes=("c",),
    substitutes=(("d", "e"),),
    package_indexes=(("f", "g"),),
    exclude_newer="2025",
    waive=("twins",),
    git_sources=(SOURCE, GitSource("xla", "file:///xla", "", patches=(Patch("pull/1/head"),))),
    local_sources=(LocalSource("own", "//:own", "", "1"),),
    builds=(BUILD, BuildSettings("bare"), BuildSettings("alone", against=())),
)
OWNERS = (
    PLAIN,
    FULL,
    DebianBase("x", "base", "sid", ("curl",), ("linux/amd64",), ("git",)),
    DebianBase("x", "updated", "sid", (), ("linux/amd64",), security_updates=None),
    RegistryBase("x", "tagged", Reference("r.test", "a", tag="1"), ("linux/arm64",)),
    RegistryBase("x", "pinned", Reference("r.test", "a", digest="sha256:0"), ("linux/arm64",)),
    HubRepo("x", "model", "lab/tiny", "model", "main", ("*.json",)),
    RemoteFile("x", "file", "file:///corpus"),
    Project("x", "project", requires=("setuptools",)),
)
# As released locks of format 1 have them.
DIGESTS = {
    "plain": "cfbf0c927951dcf1",
    "full": "f2243d856409e0f9",
    "base": "8ca5e9e2337b891d",
    "updated": "9e2ab5a4110d65e5",
    "tagged": "6ffeba5e41f950b1",
    "pinned": "2c5d88c4767a53c5",
    "model": "d27c816f62453a63",
    "file": "f0fa3d169cb38cbc",
    "project": "f25bf2e5609c7d78",
}
# The fields that change no pin. `choice` and `is_isolated` count through a stack's `followed`.
NOT_LOCKED = {
    Stack: {"omit_files", "cuda_architectures", "pins_from", "parent", "choice"},
    BuildSettings: {"tools", "system_packages", "network", "unsandboxed", "is_isolated"},
    Project: {"declared_in"},
    DebianBase: {"optional"},
}


def test_the_digests_of_format_1_stay():
    assert {owner.name: owner.inputs[:16] for owner in OWNERS} == DIGESTS


@pytest.mark.parametrize("declared", [*OWNERS, BUILD, SOURCE, *FULL.local_sources])
def test_each_field_is_digested_unless_it_is_listed(declared):
    read = set()

    class Watched(type(declared)):
        def __getattribute__(self, name):
            read.add(name)
            return super().__getattribute__(name)

    Watched(**vars(declared)).inputs_document()
    unread = {field.name for field in fields(declared)} - read - {"directory", "name"}
    assert unread == NOT_LOCKED.get(type(declared), set())
