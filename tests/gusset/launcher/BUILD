accelerator_tests(overrides={"test_install.py": {"tags": slow()}})
