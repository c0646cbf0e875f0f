python_test_utils(name="conftest")

accelerator_tests()
