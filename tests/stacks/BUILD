JAX = ["3rdparty:jax-cpu", "3rdparty:jax-cuda", "3rdparty:jax-tpu"]

accelerator_tests(
    stacks=JAX,
    devices=2,
    timeout=300,
    overrides={"test_jax_on_cpu.py": {"devices": 0}},
)

# Nightly, like most stacks below this directory: each downloads gigabytes more.
accelerator_tests(
    name="cuda12",
    sources=["test_jax_on_cpu.py"],
    stacks=["3rdparty:jax-cuda12"],
    timeout=300,
    tags=["nightly"],
)
