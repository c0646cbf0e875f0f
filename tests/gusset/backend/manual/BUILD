accelerator_tests(batch_compatibility_tag="locking", dependencies=["docs:manual"])
