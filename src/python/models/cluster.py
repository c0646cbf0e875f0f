"""Joining the other processes of a run, and arranging all their devices."""

from __future__ import annotations

import os
from collections.abc import Sequence

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import Mesh

AXES = ("data", "fsdp", "tensor")


def join() -> None:
    processes = int(os.environ.get("JAX_NUM_PROCESSES", "1"))
    if processes > 1:
        jax.distributed.initialize(
            os.environ["JAX_COORDINATOR_ADDRESS"],
            processes,
            int(os.environ["JAX_PROCESS_ID"]),
            # Otherwise JAX takes Slurm's or a cloud's word for it, and may ask a metadata server.
            cluster_detection_method="deactivate",
        )


def mesh(within: Sequence[int], across: Sequence[int]) -> Mesh:
    """The degrees of AXES within a node or TPU slice, and across them."""
    if np.prod(across) == 1:
        return Mesh(mesh_utils.create_device_mesh(within), AXES)
    by_node = jax.default_backend() != "tpu"
    return Mesh(
        mesh_utils.create_hybrid_device_mesh(within, across, process_is_granule=by_node), AXES
    )
