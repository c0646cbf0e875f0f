import json

import pytest

from gusset.model.platforms import AMD64
from gusset.model.stacks import lockfile
from gusset.upgrades.pins import marked_fresh
from tests.support.locking import stack
from tests.support.stores import PYTHON


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("indent", [None, 4, "\t"])
def test_an_old_lock_counts_as_fresh_however_it_was_saved(encoding, indent):
    old, new = stack("a"), stack("b")
    texts = {
        lockfile.interpreter_file(AMD64): json.dumps(
            json.loads(lockfile.render_json(old, PYTHON)), indent=indent
        ),
        lockfile.packages_file(AMD64): lockfile.render_packages(old, []).decode(),
    }
    files = {name: text.replace("\n", "\r\n").encode(encoding) for name, text in texts.items()}
    lock = lockfile.Lock(new, marked_fresh(new, files))
    assert (lock.interpreter(AMD64), lock.packages(AMD64)) == (PYTHON, ())
    assert marked_fresh(old, files) == files
