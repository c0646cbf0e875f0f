"""HTTP, package indexes, and this machine's mirrors."""
