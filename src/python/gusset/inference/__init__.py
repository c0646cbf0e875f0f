"""What first-party code needs besides its imports: modules and files that it names, and data."""
