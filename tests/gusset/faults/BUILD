python_test_utils(name="conftest", sources=["conftest.py", "worker.py"])

accelerator_tests()
