accelerator_tests(
    stacks=["3rdparty:maxtext-cuda", "3rdparty:maxtext-tpu"],
    # Without it, MaxText reports to Google Cloud.
    extra_env_vars=["DECOUPLE_GCLOUD=TRUE"],
    timeout=900,
    tags=["nightly"],
)
