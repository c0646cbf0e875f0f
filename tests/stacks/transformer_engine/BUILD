accelerator_tests(
    stacks=["3rdparty:jax-te", "3rdparty:maxtext-cuda"],
    timeout=300,
    tags=["nightly"],
)
