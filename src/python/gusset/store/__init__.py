"""The content-addressed store. The launcher runs it on Python 3.9 with no dependencies."""
