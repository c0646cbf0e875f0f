accelerator_tests(stacks=["3rdparty:torch-deepspeed"], timeout=1200, tags=["nightly"])
