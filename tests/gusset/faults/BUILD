python_test_utils(name="conftest", sources=["conftest.py"], dependencies=[":worker"])

python_sources(name="worker", sources=["worker.py"])

accelerator_tests(tags=slow())
