"""Bringing Gusset into another repository."""
