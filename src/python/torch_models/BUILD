python_sources(sources=["*.py", "!train_zero.py"])

# Apart, because only a stack with DeepSpeed can ship it.
python_sources(name="zero", sources=["train_zero.py"])
