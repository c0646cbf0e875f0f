"""Locking refuses two wheels that put different files at one path."""

import os

import pytest

from gusset.errors import GussetError
from gusset.model.stacks.contents import ContentsRequest
from gusset.stacks.listings import list_contents, refuse_clashes
from gusset.store.install import overlaps
from gusset.store.install.installs import planned_files
from tests.support.locking import lock, stack
from tests.support.stores import PYTHON, context_for, environment
from tests.support.wheels import wheel


def large(name, files):
    return wheel(name, files={**files, f"{name}/pad": os.urandom(3_000_000)})


def refuses(check, *arguments):
    try:
        check(*arguments)
    except GussetError as error:
        assert "different files at the same path" in str(error)
        return True
    return False


def test_locking_names_the_fix_and_downloads_no_wheel(serve, store):
    index = serve(*(large(name, {"cv2/core.py": f"KIND = {name!r}"}) for name in "ab"))
    context = context_for(store, index.url)
    message = r"(?s)toy \(linux/amd64\): a 1.0 .* b 1.0 .*cv2/core.py.*substitutes=.*omit_files="
    with pytest.raises(GussetError, match=message):
        lock(context, stack("a", "b"))
    lock(context, stack("a", "b", omit_files=(("b", "cv2/*"),)))
    assert index.sent < 3_000_000


def script(name, function):
    return {f"{name}-1.0.dist-info/entry_points.txt": f"[console_scripts]\nrun = {function}\n"}


@pytest.mark.parametrize(
    ("one", "other", "clashes"),
    [
        ({"x/a.py": "A = 1"}, {"x/a.py": "A = 1"}, False),
        ({"x/a.py": "A = 1"}, {"x/a.py": "A = 2"}, True),
        ({"x/a.py": "A = 1"}, {"b-1.0.data/platlib/x/a.py": ""}, True),
        ({"x/__init__.py": "# Ours."}, {"x/__init__.py": ""}, False),
        ({"LICENSE": "1", "docs/a.md": "1"}, {"LICENSE": "2", "docs/a.md": "2"}, False),
        ({"x/y": "a file"}, {"x/y/z.py": ""}, True),
        ({"a-1.0.data/headers/x.h": "1"}, {"b-1.0.data/headers/x.h": "2"}, False),
        ({"a-1.0.data/data/etc/x": "1"}, {"b-1.0.data/data/etc/x": "2"}, True),
        ({"a-1.0.data/data/share/man/x": "1"}, {"b-1.0.data/data/share/man/x": "2"}, False),
        (script("a", "x:main"), script("b", "x : main [extra]"), False),
        (script("a", "x:main"), script("b", "y:main"), True),
    ],
)
def test_listings_agree_with_installing(serve, store, one, other, clashes):
    wheels = wheel("a", files=one), wheel("b", files=other)
    context, pins = context_for(store, serve(*wheels).url), environment(*wheels)
    assert refuses(refuse_clashes, context, pins) == clashes
    assert bool(list_contents(context, ContentsRequest(pins)).clashes) == clashes
    plans = {pin: planned_files(context, pin, PYTHON) for pin in pins.packages}
    assert refuses(overlaps.check, pins.stack, plans) == clashes


@pytest.mark.parametrize(("make", "is_known"), [(wheel, True), (large, False)])
def test_without_ranges_only_small_wheels_are_read(serve, store, make, is_known):
    wheels = [make(name, files={"cv2/core.so": name}) for name in "ab"]
    context, pins = context_for(store, serve(*wheels, ranges=False).url), environment(*wheels)
    assert refuses(refuse_clashes, context, pins) == is_known
    assert list_contents(context, ContentsRequest(pins)).clashes


@pytest.mark.parametrize("fault", [401, 403, 404, "no zip"])
def test_a_wheel_that_cannot_be_read_stops_no_lock(serve, store, fault):
    wheels = [large(name, {"cv2/core.so": name}) for name in "ab"]
    index = serve(*wheels)
    if fault == "no zip":
        index.files[index.path_of(wheels[0])] = os.urandom(100_000)
    else:
        index.faults[index.path_of(wheels[0])] = [fault]
    refuse_clashes(context_for(store, index.url), environment(*wheels))
