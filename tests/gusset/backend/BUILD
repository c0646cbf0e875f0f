python_test_utils(name="conftest")

# The files of a batch share one Pants daemon. There are several, so that no core is left idle for long.
accelerator_tests(
    batch_compatibility_tag="testing",
    overrides={
        ("test_images.py", "test_shipping.py", "test_tests_in_images.py", "test_workloads.py"): {
            "batch_compatibility_tag": "shipping"
        },
        ("test_own_code.py", "test_packages.py", "test_verdicts.py", "test_widening.py"): {
            "batch_compatibility_tag": "inputs"
        },
        "test_todays_files.py": {"batch_compatibility_tag": "alone"},
        ("test_downloads.py", "test_sandbox.py"): {"batch_compatibility_tag": "sandbox"},
        ("test_project_builds.py", "test_projects.py"): {"batch_compatibility_tag": "projects"},
        ("test_against_pip.py", "test_git_files.py", "test_shipped_files.py"): {
            "batch_compatibility_tag": "git"
        },
        ("test_image_contents.py", "test_publishing.py", "test_vendors.py"): {"batch_compatibility_tag": "vendors"},
        "test_shipping.py": {"dependencies": ["3rdparty:arm64-python"]},
        ("test_builds.py", "test_ci.py", "test_locks.py", "test_upgrades.py"): {
            "batch_compatibility_tag": "locking"
        },
    },
)
