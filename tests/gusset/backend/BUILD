python_test_utils(name="conftest")

# The files of a batch share one Pants daemon. There are three, so that no core is left idle for long.
accelerator_tests(
    batch_compatibility_tag="testing",
    overrides={
        ("test_images.py", "test_shipping.py", "test_tests_in_images.py", "test_workloads.py"): {
            "batch_compatibility_tag": "shipping"
        },
        "test_shipping.py": {"dependencies": ["3rdparty:arm64-python"]},
        ("test_builds.py", "test_ci.py", "test_locks.py", "test_upgrades.py"): {
            "batch_compatibility_tag": "locking"
        },
    },
)
