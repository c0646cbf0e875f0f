"""Workloads, and the checks of a run."""
