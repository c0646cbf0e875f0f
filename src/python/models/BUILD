python_sources(stack="3rdparty:jax-cpu")

# For tests that copy them into a scratch repository, and import none of them.
files(name="as-files", sources=["*.py"])
