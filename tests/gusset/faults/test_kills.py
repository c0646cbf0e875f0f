import random
import signal
import threading

import pytest

from gusset.files import remove
from tests.support import images
from tests.support.kills import SEED, kills_of
from tests.support.stores import leftovers


def killed(bench, job, prepare):
    """Yields after each kill, at a seeded point of a job that started from `prepare`."""
    chance, left = random.Random(f"{SEED} {job}"), kills_of(job)
    prepare()
    _, points = bench.finish(bench.start(job))
    while left:
        prepare()
        point = (chance.randrange(1, points), chance.choice([0, chance.uniform(0, 0.01)]))
        process = bench.start(job, *point)
        stderr = process.communicate()[1]
        assert process.returncode in (0, -signal.SIGKILL), stderr
        if process.returncode:
            left -= 1
            yield point


@pytest.mark.parametrize("job", ["download", "install", "package"])
def test_the_next_run_gives_the_same_result(bench, job):
    run = bench.image if job == "package" else lambda: bench.run(job)
    expected = run()
    for point in killed(bench, job, bench.empty):
        assert run() == expected, point
        bench.run("collect")
        assert not leftovers(bench.store), point


def test_a_tag_never_names_half_an_image(bench, tmp_path):
    expected = bench.image()

    def new_repository():
        bench.repository += "x"
        remove(bench.store.root / "pushes")  # Or it would mount the blobs from the last one.

    for point in killed(bench, "publish", new_repository):
        name = f"{bench.registry.address}/{bench.repository}:t"
        if not bench.registry.tags(bench.repository):
            assert bench.run("publish") == expected, point
        images.validate(name, tmp_path / "pulled")
        assert bench.registry.tags(bench.repository) == {"t": expected}


def test_a_killed_clean_up_leaves_whole_entries(bench):
    def fill():
        remove(bench.output)
        return bench.image(), bench.run("install")

    def fill_and_forget():
        bench.empty()
        fill()

    expected = fill()
    for point in killed(bench, "collect", fill_and_forget):
        assert fill() == expected, point


def test_eight_builds_share_a_store_beside_a_constant_clean_up(bench, tmp_path):
    expected = bench.image()
    bench.empty()
    done, deleted = threading.Event(), []

    def collect():
        while not done.is_set():
            deleted.append(int(bench.run("collect")))

    thread = threading.Thread(target=collect)
    thread.start()
    try:
        for _ in range(2):
            outputs = [tmp_path / f"output{number}" for number in range(8)]
            builds = [bench.start("package", output=output) for output in outputs]
            assert [bench.finish(each)[0] for each in builds] == [expected] * 8
            for output in outputs:
                images.read(output / "image")
                remove(output)
    finally:
        done.set()
        thread.join()
    assert sum(deleted) > 0
