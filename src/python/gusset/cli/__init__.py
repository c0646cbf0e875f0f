"""The `gusset` command."""
