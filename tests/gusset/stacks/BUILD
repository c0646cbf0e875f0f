accelerator_tests(batch_compatibility_tag="stacks")
