"""Stacks, their pins and their locks."""
