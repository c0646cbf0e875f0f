"""What tests and workloads share: places, supervising, secrets and compilers' caches."""
