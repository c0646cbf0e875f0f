python_test_utils(name="conftest")

# One batch, so that these share one Pants daemon.
accelerator_tests(batch_compatibility_tag="with-pants")
