accelerator_tests(stacks=["3rdparty:torch-tpu"], timeout=300, tags=["nightly"])
