"""Images and PEX files."""
