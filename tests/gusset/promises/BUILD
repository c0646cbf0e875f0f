python_sources()

accelerator_tests(name="tests", dependencies=["//:changelog"])
