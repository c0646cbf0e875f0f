python_sources(name="experiment")

accelerator_tests(
    stacks=["3rdparty:pax"],
    # Without it, TensorFlow may ask a cloud metadata server for credentials.
    extra_env_vars=["NO_GCE_CHECK=true"],
    timeout=900,
    tags=["nightly"],
)
