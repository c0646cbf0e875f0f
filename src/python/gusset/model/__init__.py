"""Plain values that the backend and the processes share. Python 3.9, and no libraries."""
