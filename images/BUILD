# Mirrors soon drop the files of security updates, and an example must go on building. Yours should take them.
debian_base(name="base", platforms=["linux/amd64", "linux/arm64"], security_updates=False)

# Gusset's own tests build toy images on this base.
files(name="base-lock", sources=["locks/base/*"])

__defaults__({accelerator_image: dict(image_tags=["latest", "{date}"])})

# Without it, NCCL cannot use InfiniBand or RoCE.
RDMA = ["ibverbs-providers"]

# JAX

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
    system_packages=RDMA,
)

accelerator_image(
    name="jax-cuda-multiarch",
    stack="3rdparty:jax-cuda",
    base=":jax-cuda",
    platforms=["linux/amd64", "linux/arm64"],
    platform_tags=True,
)

accelerator_image(name="jax-te", stack="3rdparty:jax-te", base=":jax-cuda")

accelerator_image(
    name="jax-cuda12",
    stack="3rdparty:jax-cuda12",
    base=":base",
    dependencies=["src/python/models"],
    system_packages=RDMA,
)

accelerator_image(
    name="jax-tpu",
    stack="3rdparty:jax-tpu",
    base=":base",
    dependencies=["src/python/models"],
)

# MaxText and Pax pin their own JAX, so they extend no other stack.

accelerator_image(name="maxtext-cuda", stack="3rdparty:maxtext-cuda", base=":base", system_packages=RDMA)

accelerator_image(name="maxtext-tpu", stack="3rdparty:maxtext-tpu", base=":base")

accelerator_image(name="pax", stack="3rdparty:pax", base=":base", system_packages=RDMA)

# PyTorch

accelerator_image(
    name="torch-cuda",
    stack="3rdparty:torch-cuda",
    base=":base",
    dependencies=["src/python/torch_models"],
    system_packages=RDMA,
)

accelerator_image(
    name="torch-deepspeed",
    stack="3rdparty:torch-deepspeed",
    base=":torch-cuda",
    dependencies=["src/python/torch_models:zero"],
    # DeepSpeed compiles its operators when they are first used.
    system_packages=["git", "git-lfs", "libaio-dev", "libaio1"],
)

accelerator_image(
    name="torch-tpu",
    stack="3rdparty:torch-tpu",
    base=":base",
    dependencies=["src/python/torch_models"],
)

# PEX files

accelerator_pex(name="train", stack="3rdparty:jax-cuda", entry_point="models.train")

accelerator_pex(
    name="train-arm64",
    stack="3rdparty:jax-cuda",
    entry_point="models.train",
    platform="linux/arm64",
)

accelerator_pex(name="train-cpu", stack="3rdparty:jax-cpu", entry_point="models.train")

accelerator_pex(name="train-cuda12", stack="3rdparty:jax-cuda12", entry_point="models.train")

accelerator_pex(name="train-tpu", stack="3rdparty:jax-tpu", entry_point="models.train")

accelerator_pex(name="train-torch", stack="3rdparty:torch-cuda", entry_point="torch_models.train")
