"""Runs when an image's Python starts, to give a user without an account a name and a home.

Kubernetes and `docker run --user` can choose any number. torch asks for the name as it is imported.
"""

import os
import pwd

try:
    pwd.getpwuid(os.getuid())
except KeyError:
    os.environ.setdefault("USER", str(os.getuid()))
    home = os.environ.get("HOME", "/")
    if home in ("/", "/root") and not os.access(home, os.W_OK):  # As runtimes leave it.
        os.environ["HOME"] = "/tmp"
