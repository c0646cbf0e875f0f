huggingface_repo(
    name="minilm",
    repo="sentence-transformers/all-MiniLM-L6-v2",
    files=["*.json", "model.safetensors", "vocab.txt"],
)

accelerator_tests(
    stacks=["3rdparty:torch-deepspeed"],
    timeout=1200,
    tags=["nightly"],
    overrides={
        # DeepSpeed compiles its operators when they are first used.
        "test_deepspeed.py": {"system_packages": ["g++"]},
        "test_pretrained.py": {"dependencies": [":minilm"]},
    },
)
