# One target for each file, so that each is shipped with a stack that has what it imports.
python_sources()
