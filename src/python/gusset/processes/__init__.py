"""Entry points of the processes that the backend starts, one module each."""
