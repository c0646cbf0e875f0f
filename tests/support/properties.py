"""Settings for property-based tests: the same examples on every run, and no clock."""

import os

from hypothesis import HealthCheck, settings


def examples(count):
    """GUSSET_EXAMPLES multiplies the count, for a longer search."""
    return settings(
        max_examples=count * int(os.environ.get("GUSSET_EXAMPLES") or 1),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
