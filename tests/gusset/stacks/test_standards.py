"""Where uv, `packaging` and the standards could disagree."""

from dataclasses import replace

import pytest
import tomllib
from packaging.pylock import Pylock

from gusset.errors import GussetError
from gusset.model.stacks import lockfile
from tests.support.locking import lock, pins, stack
from tests.support.stores import context_for, environment
from tests.support.wheels import wheel


@pytest.mark.parametrize(
    "wheels", [(), (wheel("a-b", "1.0+cu130"), wheel("c"))], ids=["empty", "two"]
)
def test_a_pylock_is_valid(wheels):
    valid = Pylock.from_dict(tomllib.loads(lockfile.render_pylock(environment(*wheels), "wheels")))
    assert [each.wheels[0].path for each in valid.packages] == [
        f"wheels/{each.filename}" for each in wheels
    ]


def test_a_wheel_with_a_malformed_name_is_passed_over(serve, store):
    good, spec = wheel("app"), stack("app")
    malformed = replace(good, filename="app-1.0-cp312-cp312-manylinux_2_17_x86_64..whl")
    locked = lock(context_for(store, serve(good, malformed).url), spec)
    assert pins(spec, locked)["app"].filename == good.filename


def test_a_cut_off_date_on_an_index_without_upload_times(serve, store):
    context = context_for(store, serve(wheel("app"), html=True).url)
    with pytest.raises(GussetError, match="remove it if an index gives no upload times"):
        lock(context, stack("app", exclude_newer="2024-05-31T23:59:59+00:00"))
