"""Stacks and their locks."""
