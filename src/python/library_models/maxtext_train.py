"""MaxText's own trainer, with the configuration that reports nothing to a cloud.

Run it as `python -m library_models.maxtext_train KEY=VALUE...`.
"""

from __future__ import annotations

import runpy
import sys
from importlib import resources

import maxtext

from models import cluster


def main() -> None:
    if "hardware=cpu" in sys.argv:
        # MaxText's own way for CPUs has a fixed port, which two runs on one machine cannot share.
        cluster.join()
        sys.argv.append("skip_jax_distributed_system=true")
    sys.argv.insert(1, str(resources.files(maxtext) / "configs/decoupled_base_test.yml"))
    runpy.run_module("maxtext.trainers.pre_train.train", run_name="__main__")


if __name__ == "__main__":
    main()
