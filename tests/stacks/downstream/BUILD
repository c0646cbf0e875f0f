downstream_tests(
    name="accelerate",
    stacks=["3rdparty:torch-deepspeed"],
    package="accelerate",
    files=["tests/test_cpu.py", "tests/test_dataclasses.py", "tests/test_optimizer.py"],
    timeout=900,
    tags=["nightly"],
)
