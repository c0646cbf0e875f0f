"""How many times to kill each kind of work. GUSSET_KILLS=200 is the whole campaign."""

import os

TOTAL = int(os.environ.get("GUSSET_KILLS") or 20)
SEED = int(os.environ.get("GUSSET_KILLS_SEED") or 0)

_SHARES = {
    "launcher": 0.1,
    "download": 0.15,
    "install": 0.15,
    "package": 0.3,
    "publish": 0.15,
    "collect": 0.15,
}


def kills_of(job):
    return max(1, round(TOTAL * _SHARES[job]))
