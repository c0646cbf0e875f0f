# On jax-cpu the devices are virtual, which checks these tests where there is no accelerator.
accelerator_tests(
    name="jax",
    sources=["test_jax_*.py"],
    stacks=["3rdparty:jax-cpu", "3rdparty:jax-cuda", "3rdparty:jax-cuda12", "3rdparty:jax-tpu"],
    timeout=300,
    devices=2,
    overrides={"test_jax_matmul.py": {"devices": 0.25, "min_compute_capability": "8.0"}},
)

accelerator_tests(
    name="transformer-engine",
    sources=["test_te_attention.py"],
    stacks=["3rdparty:jax-te"],
    devices=1,
    min_compute_capability="8.0",
    timeout=600,
    tags=["nightly"],  # It compiles Transformer Engine.
)

accelerator_tests(
    name="deepspeed",
    sources=["test_deepspeed_step.py"],
    stacks=["3rdparty:torch-deepspeed"],
    devices=0.5,
    min_compute_capability="8.0",
    timeout=600,
)
