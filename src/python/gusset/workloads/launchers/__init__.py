"""The places where a workload can run."""
