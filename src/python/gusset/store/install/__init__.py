"""Installing wheels, interpreters and environments into the store."""
