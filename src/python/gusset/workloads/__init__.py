"""Multi-node training runs as tests."""
