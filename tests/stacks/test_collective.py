import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec


def test_all_reduce_sums_over_every_device():
    mesh = Mesh(jax.devices(), ("devices",))
    assert mesh.size >= 2
    values = np.arange(4.0 * mesh.size, dtype=np.float32).reshape(mesh.size, 4)
    all_reduce = jax.shard_map(
        lambda row: jax.lax.psum(row, "devices"),
        mesh=mesh,
        in_specs=PartitionSpec("devices"),
        out_specs=PartitionSpec(),
    )
    np.testing.assert_array_equal(all_reduce(values)[0], values.sum(axis=0))
