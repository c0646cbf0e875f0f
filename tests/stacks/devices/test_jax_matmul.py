import jax
import jax.numpy as jnp
import numpy as np


def test_a_bf16_matmul_agrees_with_numpy():
    left, right = jax.random.normal(jax.random.key(0), (2, 512, 512), jnp.bfloat16)
    product = jax.jit(lambda a, b: jnp.matmul(a, b, preferred_element_type=jnp.float32))(
        left, right
    )
    assert product.devices() == {jax.devices()[0]}
    expected = np.asarray(left, np.float64) @ np.asarray(right, np.float64)
    np.testing.assert_allclose(product, expected, atol=0.05)
