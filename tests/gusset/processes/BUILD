accelerator_tests(dependencies=["src/python/gusset:as-files"])
