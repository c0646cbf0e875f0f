"""Deciding from its logs, metrics and outputs whether a workload passed."""
