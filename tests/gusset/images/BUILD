python_test_utils(name="conftest")

accelerator_tests(
    batch_compatibility_tag="images",
    overrides={
        ("test_against_dpkg.py", "test_runtimes.py"): {
            "tags": slow(),
            "batch_compatibility_tag": None,
        },
    },
)
