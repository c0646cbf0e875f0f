accelerator_tests(batch_compatibility_tag="with-pants", dependencies=["docs:sources-manual"])
