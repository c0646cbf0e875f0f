from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from gusset.errors import GussetError
from gusset.model.platforms import AMD64
from gusset.model.stacks.lockfile import Lock, render_packages
from gusset.model.stacks.pins import FOR_TESTS, REQUIRED, Package
from gusset.model.stacks.slices import Slicer
from gusset.model.stacks.stack import Stack
from tests.support.properties import examples

STACK = Stack("3rdparty", "toy", "cpu", "3.12", ("app",))

names = st.one_of(
    st.sampled_from(["jax", "jax-cuda13-plugin", "nvidia-cublas", "torch", "numpy", "via", "file"]),
    st.from_regex(r"[a-z0-9]{1,3}(-[a-z0-9]{1,3})?", fullmatch=True),
)
versions = st.from_regex(
    r"([1-9]!)?(0|[1-9][0-9]?)(\.(0|[1-9][0-9]?)){0,3}(rc1)?(\.post2)?(\.dev3)?(\+cu128)?",
    fullmatch=True,
)


@st.composite
def locks(draw):
    """Any graph, cycles included."""
    chosen = sorted(draw(st.sets(names, min_size=1, max_size=8)))
    causes = st.lists(st.sampled_from([REQUIRED, FOR_TESTS, *chosen]), min_size=1, unique=True)
    packages = []
    for name in chosen:
        version, via = draw(versions), tuple(draw(causes)[:3])
        suffix = draw(
            st.sampled_from(["-py3-none-any.whl", "-1-cp312-abi3-any.whl", ".tar.gz", ""])
        )
        filename = f"{name.replace('-', '_')}-{version}{suffix}"
        sha256, index = (
            draw(st.binary(min_size=32, max_size=32)).hex(),
            draw(st.sampled_from(["", "cu126"])),
        )
        built = Package(name, version, "", "", via, source="git")
        packages.append(Package(name, version, filename, sha256, via, index) if suffix else built)
    return tuple(packages)


def read(content):
    return Lock(STACK, {"linux-amd64.txt": content}).packages(AMD64)


@examples(60)
@given(locks(), st.sampled_from(["utf-8", "utf-8-sig"]), st.sampled_from(["\n", "\r\n"]))
def test_a_lock_reads_back_and_pip_sees_the_same_pins(packages, encoding, newline):
    text = render_packages(STACK, reversed(packages)).decode()
    assert read(text.replace("\n", newline).encode(encoding)) == packages
    pins = [Requirement(line.rstrip("\\")) for line in text.splitlines() if line[0].isalnum()]
    assert [(pin.name, str(pin.specifier)) for pin in pins] == [
        (package.name, f"=={package.version}") for package in packages if not package.source
    ]


@examples(100)
@given(locks(), st.data())
def test_a_mangled_lock_is_refused_or_read_but_never_crashes(packages, data):
    content = render_packages(STACK, packages)
    start = data.draw(st.integers(0, len(content)))
    end = start + data.draw(st.integers(0, 30))
    mangled = content[:start] + data.draw(st.binary(max_size=3)) + content[end:]
    try:
        hashes = {package.sha256 for package in read(mangled)}
    except GussetError as error:
        assert "generate-lockfiles" in str(error) or "Upgrade Gusset" in str(error)
    else:
        assert all(each.encode() in mangled for each in hashes)


@examples(60)
@given(locks(), st.data())
def test_a_slice_is_closed_and_leaves_no_trace_of_the_rest(packages, data):
    some = st.sets(st.sampled_from([package.name for package in packages]))
    roots, others, slicer = data.draw(some), data.draw(some), Slicer(packages)

    def names_of(roots):
        return {package.name for package in slicer.of(roots)}

    inside = names_of(roots)
    assert roots <= inside == names_of(inside)
    assert names_of(roots | others) == inside | names_of(others)
    assert all(each.name in inside for each in packages if inside.intersection(each.via))
    bumped = [each if each.name in inside else replace(each, version="99") for each in packages]
    newcomer = Package("newcomer", "1", "", "", (REQUIRED,))
    used = [replace(each, via=(*each.via, "newcomer")) for each in bumped]
    assert Slicer([newcomer, *used]).of(roots) == slicer.of(roots)
