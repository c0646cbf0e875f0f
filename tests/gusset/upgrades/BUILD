python_test_utils(name="conftest")

accelerator_tests(
    batch_compatibility_tag="upgrades",
    overrides={"test_bisecting.py": {"tags": slow()}},  # It builds many commits from source.
)
