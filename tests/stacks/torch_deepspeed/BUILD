huggingface_repo(
    name="minilm",
    repo="sentence-transformers/all-MiniLM-L6-v2",
    files=["*.json", "model.safetensors", "vocab.txt"],
)

accelerator_tests(
    stacks=["3rdparty:torch-deepspeed"],
    timeout=1200,
    tags=["nightly"],
    overrides={"test_pretrained.py": {"dependencies": [":minilm"]}},
)
