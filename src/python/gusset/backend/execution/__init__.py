"""What tests and workloads share: options, written needs and plans."""
