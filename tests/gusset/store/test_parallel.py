import threading
import time

from gusset.store import parallel


def test_a_head_start_ends_at_its_first_failure_and_leaves_that_to_the_block():
    tried, all_busy = [], threading.Barrier(parallel.THREADS + 1)

    def log_in(item):
        tried.append(item)
        if item < parallel.THREADS:
            all_busy.wait()
        raise PermissionError

    with parallel.head_start(log_in, range(100)):
        all_busy.wait()
        time.sleep(0.2)
    assert len(tried) == parallel.THREADS
