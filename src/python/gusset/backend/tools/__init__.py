"""The environments and settings of `run`, `repl`, `lint` and `check`."""
