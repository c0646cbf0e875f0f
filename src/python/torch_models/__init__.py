"""Small real PyTorch trainers. They are apart from `models`, whose stacks have no torch."""
