# Gusset with a real JAX, which its own stack lacks.
accelerator_tests(stacks=["3rdparty:jax-cpu"], timeout=300)
