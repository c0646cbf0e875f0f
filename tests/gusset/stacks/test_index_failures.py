import pytest

from gusset.errors import GussetError
from tests.support.locking import lock, pins, stack
from tests.support.stores import context_for
from tests.support.wheels import wheel

TOY = wheel("my_toy", "1.0+cpu")
STACK = stack("app", package_indexes=(("my-toy", "team"), ("other", "sound")))


@pytest.fixture
def indexes(serve, store):
    main = serve(wheel("app", requires=["my-toy"]), wheel("my_toy"))
    team = serve(TOY, prefix="/CANARY", login="me:CANARY")
    named = (("team", team.url), ("sound", serve(wheel("other")).url))
    return main, team, context_for(store, main.url, indexes_option=named)


@pytest.mark.parametrize(
    ("status", "of_file", "answer"),
    [
        (401, False, "401.*UV_INDEX_TEAM_PASSWORD"),
        (403, False, "403"),
        (403, True, "403"),
        (404, False, "404.*`package_indexes`"),
        (500, False, "500"),
        (None, False, "Connection refused"),
    ],
)
def test_an_index_that_fails_is_named_with_its_answer(indexes, status, of_file, answer):
    main, team, context = indexes
    pin = pins(STACK, lock(context, STACK))["my-toy"]
    team.faults[team.path_of(TOY) if of_file else "/CANARY/simple/my-toy/"] = [status] * 99
    if not status:
        team.stop()
    with pytest.raises(GussetError, match=f"(?s)the index 'team'.*{answer}") as locking:
        lock(context, STACK)
    with pytest.raises(GussetError, match=answer.partition(".")[0]) as downloading:
        context.package(pin)
    for message in (str(locking.value), str(downloading.value)):
        assert team.origin in message and main.origin not in message and "CANARY" not in message


def test_a_version_that_the_index_lacks_is_not_blamed_on_the_main_index(indexes):
    with pytest.raises(GussetError, match="with my-toy from the index 'team'"):
        lock(indexes[2], stack("my-toy>1.5", package_indexes=STACK.package_indexes))


def test_the_main_index_is_still_blamed_for_its_own_failure(indexes):
    main, _, context = indexes
    main.faults["/simple/app/"] = [401] * 99
    with pytest.raises(GussetError, match=r"(?s)401.*credentials") as caught:
        lock(context, STACK)
    assert main.origin in str(caught.value) and "team" not in str(caught.value)
