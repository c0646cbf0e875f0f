accelerator_tests(overrides={"test_remote_cache.py": {"tags": slow()}})
