"""What images start from, and what is already in it."""
