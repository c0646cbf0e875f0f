debian_base(name="base", platforms=["linux/amd64", "linux/arm64"])

accelerator_image(
    name="jax-cpu",
    stack="3rdparty:jax-cpu",
    base=":base",
    dependencies=["src/python/models"],
)

accelerator_image(
    name="jax-cuda",
    stack="3rdparty:jax-cuda",
    base=":base",
    dependencies=["src/python/models"],
)

accelerator_image(
    name="jax-tpu",
    stack="3rdparty:jax-tpu",
    base=":base",
    dependencies=["src/python/models"],
)

# Gusset's own tests build toy images on this base.
files(name="base-lock", sources=["locks/base/*"])
