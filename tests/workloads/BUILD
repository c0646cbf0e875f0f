# Each workload has tiny rows for the CPU, and full-size rows for clusters. The full-size rows have
# never run, so they have no baselines: `./gusset baseline` makes those on your hardware.

TRAINING = {
    "loss": {"better": "lower", "falls": True},
    "step_time": {"better": "lower", "unit": "s", "warmup": 3},
}
WITH_BASELINES = {"loss": {"baseline": "curve"}, "step_time": {"baseline": "bounds"}}
NIGHTLY = {"tags": ["nightly"]}
FULL_SIZE = {**NIGHTLY, "timeout": 3600, "metrics": WITH_BASELINES}

# JAX

COLLECTIVES = ["all_gather", "all_reduce", "broadcast", "reduce_scatter"]
NCCL = {
    **FULL_SIZE,
    "stack": "3rdparty:jax-cuda",
    "image": "images:jax-cuda",
    "devices": 8,
    "args": ["--megabytes=1000"],
    "metrics": {name: {"baseline": "bounds"} for name in COLLECTIVES},
}

workload_test(
    name="collectives",
    entry_point="models.collectives",
    nodes=2,
    timeout=300,
    steps=10,
    require_logs=[f"{name} is correct" for name in COLLECTIVES],
    metrics={name: {"better": "higher", "unit": "GB/s", "warmup": 2} for name in COLLECTIVES},
    matrix={
        "tiny": {"stack": "3rdparty:jax-cpu", "image": "images:jax-cpu", "devices": 2},
        "nccl": NCCL,
        "nccl-socket": {**NCCL, "env": {"NCCL_NET": "Socket"}},
        "nccl-sendrecv": {**NCCL, "env": {"OFI_NCCL_PROTOCOL": "SENDRECV"}},
    },
)

LLAMA = [
    *["--ici", "{ici_data}", "{ici_fsdp}", "{ici_tensor}"],
    *["--dcn", "{dcn_data}", "{dcn_fsdp}", "{dcn_tensor}"],
    *["--steps=10", "--profile={output}"],
]
TINY_LLAMA = {
    "stack": "3rdparty:jax-cpu",
    "image": "images:jax-cpu",
    "devices": 8,
    "args": [*LLAMA, "--layers=1", "--batch-per-device=1"],
}
FULL_LLAMA = {**FULL_SIZE, "args": [*LLAMA, "--layers=16", "--width=2048", "--sequence-length=1024"]}
GPU_LLAMA = {**FULL_LLAMA, "stack": "3rdparty:jax-cuda", "image": "images:jax-cuda", "devices": 8}
TPU_LLAMA = {**FULL_LLAMA, "stack": "3rdparty:jax-tpu", "image": "images:jax-tpu"}
MESHES = {
    "1x8-d1f2t4": {"nodes": 1, "mesh": {"data": 1, "fsdp": 2, "tensor": 4}},
    "2x8-d4f2t2": {"nodes": 2, "mesh": {"data": 4, "fsdp": 2, "tensor": 2}},
    "2x8-f2t4": {"nodes": 2, "mesh": {"fsdp": 2, "tensor": 4}},
    "2x8-f16": {"nodes": 2, "mesh": {"fsdp": 16, "tensor": 1}},
}

workload_test(
    name="llama",
    entry_point="models.train",
    timeout=600,
    steps=10,
    artifacts={"*.xplane.pb": 1},
    metrics={**TRAINING, "tokens_per_second": {"better": "higher", "unit": "1/s", "warmup": 3}},
    matrix={
        "tiny": {
            **TINY_LLAMA,
            "nodes": 2,
            "devices": 2,
            "mesh": {"fsdp": 2},
            "metrics": {"loss": {"baseline": "curve", "tolerance": 0.02}},
        },
        **{f"tiny-{name}": {**TINY_LLAMA, **row, **NIGHTLY} for name, row in MESHES.items()},
        **{f"gpu-{name}": {**GPU_LLAMA, **row} for name, row in MESHES.items()},
        "v6e-16": {**TPU_LLAMA, "tpu_type": "v6e-16", "mesh": {"fsdp": 16}},
        "v6e-16x2": {**TPU_LLAMA, "tpu_type": "v6e-16", "slices": 2, "mesh": {"fsdp": 16}},
    },
)

MAXTEXT = [
    *["dataset_type=synthetic", "run_name=test", "base_output_directory={output}"],
    *["steps=5", "learning_rate_schedule_steps=5"],
    *[
        f"{link}_{axis}_parallelism={{{link}_{axis}}}"
        for link in ("ici", "dcn")
        for axis in ("data", "fsdp", "tensor", "pipeline")
    ],
]
TINY_MAXTEXT = [
    *[word for word in MAXTEXT if "_parallelism" not in word],
    # To MaxText, processes on the CPU are all one slice.
    *["hardware=cpu", "ici_data_parallelism={data}", "ici_fsdp_parallelism={fsdp}"],
    *["learning_rate=0.01", "base_num_decoder_layers=2", "base_emb_dim=64", "base_mlp_dim=128"],
    *["base_num_query_heads=2", "base_num_kv_heads=2", "head_dim=32", "vocab_size=256"],
    "max_target_length=64",
]
LLAMA_2 = [
    *MAXTEXT,
    *["override_model_config=true", "model_name=llama2-7b", "max_target_length=4096"],
    *["per_device_batch_size=2", "steps=10", "learning_rate_schedule_steps=10"],
]
GPU_MAXTEXT = {
    **FULL_SIZE,
    "stack": "3rdparty:maxtext-cuda",
    "image": "images:maxtext-cuda-train",
    "devices": 8,
    "steps": 10,
    "mesh": {"fsdp": 8},
}

workload_test(
    name="maxtext",
    stack="3rdparty:maxtext-tpu",
    image="images:maxtext-tpu-train",
    entry_point="library_models.maxtext_train",
    env={"DECOUPLE_GCLOUD": "TRUE"},  # Without it, MaxText reports to Google Cloud.
    timeout=900,
    steps=5,
    metrics={
        "loss": {**TRAINING["loss"], "pattern": "completed step: {step}, .*?, loss: {number}"},
        "step_time": {**TRAINING["step_time"], "pattern": "completed step: {step}, seconds: {number}"},
    },
    tags=["nightly"],
    matrix={
        "tiny": {"args": TINY_MAXTEXT},
        "tiny-2-nodes": {"args": TINY_MAXTEXT, "nodes": 2, "mesh": {"fsdp": 2}},
        "gpu-1x8": {**GPU_MAXTEXT, "args": [*LLAMA_2, "hardware=gpu", "attention=dot_product"]},
        "gpu-2x8-te": {
            **GPU_MAXTEXT,
            "nodes": 2,
            "args": [*LLAMA_2, "hardware=gpu", "attention=cudnn_flash_te"],
        },
        "v6e-16": {
            **FULL_SIZE,
            "tpu_type": "v6e-16",
            "steps": 10,
            "mesh": {"fsdp": 16},
            "args": [*LLAMA_2, "hardware=tpu"],
        },
    },
)

# PyTorch

FULL = ["--size=full", "--learning-rate=1e-5"]
XLA = {**FULL_SIZE, "steps": 15, "host_memory_gb": 200, "require_logs": ["TPU devices"]}

workload_test(
    name="torch-xla",
    stack="3rdparty:torch-tpu-transformers",
    image="images:torch-tpu-transformers",
    entry_point="library_models.train_xla",
    timeout=900,
    steps=5,
    metrics=TRAINING,
    tags=["nightly"],
    matrix={
        "tiny-llama": {"args": ["llama"]},
        "tiny-mixtral": {"args": ["mixtral"]},
        "llama-3-8b": {**XLA, "tpu_type": "v6e-16", "args": ["llama", "--steps=15", *FULL]},
        "mixtral-8x7b": {**XLA, "tpu_type": "v5p-64", "args": ["mixtral", "--steps=15", *FULL]},
    },
)

ACCELERATE = {
    "image": "images:torch-accelerate",
    "entry_point": "library_models.train_accelerate",
}

workload_test(
    name="deepspeed",
    stack="3rdparty:torch-deepspeed",
    image="images:torch-deepspeed",
    entry_point="torch_models.train_zero",
    args=["--steps=5"],
    nodes=2,
    process_per_device=True,
    shm_gb=32,
    timeout=900,
    steps=5,
    metrics=TRAINING,
    tags=["nightly"],
    matrix={
        "tiny": {},
        "tiny-accelerate": {**ACCELERATE, "args": ["llama"], "require_logs": ["ZeRO-2 on 2 ranks"]},
        "gpu-2x8": {**FULL_SIZE, "devices": 8},
        "gpu-2x8-accelerate": {
            **FULL_SIZE,
            **ACCELERATE,
            "devices": 8,
            "host_memory_gb": 500,
            "args": ["llama", *FULL],
            "require_logs": ["ZeRO-2 on 16 ranks"],
        },
    },
)

workload_test(
    name="vision",
    stack="3rdparty:torch-vision",
    image="images:torch-vision",
    entry_point="library_models.train_vision",
    process_per_device=True,
    timeout=900,
    steps=5,
    metrics=TRAINING,
    tags=["nightly"],
    matrix={
        "tiny-unet": {"args": ["unet"]},
        "tiny-vit": {"args": ["vit"], "nodes": 2},
        "sdxl": {**FULL_SIZE, "devices": 8, "min_memory_gb": 80, "args": ["unet", *FULL]},
        "vit-base": {**FULL_SIZE, "devices": 8, "args": ["vit", "--batch-per-device=64", *FULL]},
    },
)
