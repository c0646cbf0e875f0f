"""What the daemon knows of running tests, so that it can tell one that it has missed something.

A process's key cannot hold what the test lacks, so the process asks over a socket (`session.py`).
The answer only ends an attempt early, and rules check it afterwards. A wrong one costs time.
"""

from collections.abc import Callable

from gusset.inference.misses import Missed, Repository
from gusset.model import codec
from gusset.model.execution.findings import Lookups

# By the `exclude_data` that they leave out, as the rule last found them.
repositories: dict[tuple[str, ...], Repository] = {}
# By the name of a test, for its latest attempt.
checks: dict[str, Callable[[Lookups], Missed]] = {}


def answer(question: bytes) -> bytes:
    name, lookups = codec.loads(tuple[str, Lookups], question)
    return b"missed" if name in checks and checks[name](lookups) else b""
