JAX = ["3rdparty:jax-cpu", "3rdparty:jax-cuda", "3rdparty:jax-tpu"]

accelerator_tests(
    stacks=JAX,
    devices=2,
    timeout=300,
    overrides={"test_jax_on_cpu.py": {"devices": 0}},
)
