"""What `./pants` runs before Pants."""
