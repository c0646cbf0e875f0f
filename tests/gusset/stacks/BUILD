accelerator_tests(batch_compatibility_tag="stacks")

test_needs(
    name="own-locks",
    tests=["test_lock_directories.py", "test_platforms.py"],
    inputs=["3rdparty/locks/gusset-sandbox/*.json", "pants"],
)
