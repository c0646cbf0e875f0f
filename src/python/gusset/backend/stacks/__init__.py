"""From stack targets to their locks, built wheels, sandboxes and downloads."""
