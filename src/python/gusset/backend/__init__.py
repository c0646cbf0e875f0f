"""The Pants backend: the only code that imports Pants. It runs on Python 3.9."""
