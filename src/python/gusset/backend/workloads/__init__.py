"""From workload targets to the requests that run them."""
