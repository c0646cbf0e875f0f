# Outside tests/gusset/, whose conftest.py needs a newer Python than this stack's.
accelerator_tests(stacks=["3rdparty:pants"], dependencies=["src/python/gusset:as-files"])
