"""Runs of pytest, their verdicts and their records."""
