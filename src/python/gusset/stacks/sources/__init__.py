"""Source trees: git commits with patches, sdists, and directories of this repository."""
