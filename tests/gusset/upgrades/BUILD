python_test_utils(name="conftest")

accelerator_tests(batch_compatibility_tag="upgrades")
