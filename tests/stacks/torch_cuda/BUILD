accelerator_tests(stacks=["3rdparty:torch-cuda"], timeout=300, tags=slow())
