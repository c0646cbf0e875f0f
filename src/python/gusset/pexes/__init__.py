"""PEX files, built by Pex from the wheels in the store."""
