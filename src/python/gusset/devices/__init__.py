"""GPUs and TPUs."""
