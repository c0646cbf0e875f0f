python_test_utils(name="conftest")

# The files of a batch share one Pants daemon, one store and the toy locks. So the first image and
# the first sandbox, which take most of half a minute, are made once in each batch that has any.
# The batches are of about one size, so that no core is left idle for long.
accelerator_tests(
    batch_compatibility_tag="goals",
    overrides={
        (
            "test_against_pip.py",
            "test_downloads.py",
            "test_own_code.py",
            "test_sandbox.py",
            "test_verdicts.py",
        ): {"batch_compatibility_tag": "sandbox"},
        (
            "test_test_features.py",
            "test_tests.py",
            "test_widening.py",
        ): {"batch_compatibility_tag": "testing"},
        (
            "test_builds.py",
            "test_ci.py",
            "test_locks.py",
            "test_packages.py",
            "test_upgrades.py",
        ): {"batch_compatibility_tag": "locking"},
        (
            "test_image_contents.py",
            "test_images.py",
            "test_shadowing.py",
            "test_shipped_files.py",
            "test_shipping.py",
            "test_tests_in_images.py",
        ): {"batch_compatibility_tag": "shipping"},
        (
            "test_monorepos.py",
            "test_project_builds.py",
            "test_projects.py",
            "test_publishing.py",
        ): {"batch_compatibility_tag": "projects"},
        (
            "test_one_build_file.py",
            "test_scheduling.py",
            "test_pytests_habits.py",
        ): {"batch_compatibility_tag": "habits"},
        # These have repositories of their own.
        ("test_amd_gpus.py", "test_todays_files.py", "test_vendors.py"): {"batch_compatibility_tag": None},
        "test_native_builds.py": {"batch_compatibility_tag": "native", "tags": slow()},
        # These build images or sandboxes on a real Debian base.
        (
            "test_against_pip.py",
            "test_amd_gpus.py",
            "test_downloads.py",
            "test_image_contents.py",
            "test_images.py",
            "test_monorepos.py",
            "test_project_builds.py",
            "test_projects.py",
            "test_publishing.py",
            "test_sandbox.py",
            "test_shadowing.py",
            "test_shipped_files.py",
            "test_shipping.py",
            "test_tests_in_images.py",
            "test_vendors.py",
        ): {"tags": slow()},
        # These kill processes, wait for devices, build from source or make many random changes.
        (
            "test_builds.py",
            "test_devices.py",
            "test_todays_files.py",
            "test_upgrades.py",
            "test_workloads.py",
        ): {"tags": slow()},
        "test_shipping.py": {"dependencies": ["3rdparty:arm64-python"]},
    },
)
