accelerator_tests(batch_compatibility_tag="store")
