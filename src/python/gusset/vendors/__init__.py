"""All that differs between kinds of device. Python 3.9, and no libraries.

A module here that has a `VENDOR` is found by itself, so a new vendor is one new file.
"""
