accelerator_tests(
    sources=["test_*.py", "!test_jax_on_cpu.py"],
    stacks=["3rdparty:jax-cpu", "3rdparty:jax-cuda", "3rdparty:jax-tpu"],
    devices=2,
    timeout=300,
)

accelerator_tests(
    name="on-cpu",
    sources=["test_jax_on_cpu.py"],
    stacks=["3rdparty:jax-cpu", "3rdparty:jax-cuda"],
    timeout=300,
    tags=slow(),  # CUDA is gigabytes to download.
)

# Nightly, like most stacks below this directory. CUDA 12 is gigabytes more to download, and some
# mirrors of the package index do not serve libtpu.
accelerator_tests(
    name="on-cpu-nightly",
    sources=["test_jax_on_cpu.py"],
    stacks=["3rdparty:jax-cuda12", "3rdparty:jax-tpu"],
    timeout=300,
    tags=["nightly"],
)
