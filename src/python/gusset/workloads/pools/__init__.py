"""Pods and allocations that many tests share."""
