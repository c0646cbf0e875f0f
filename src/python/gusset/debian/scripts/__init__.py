"""Working out what a package's maintainer scripts do, without running any program.

Running them would need root, and an emulator for another architecture. So they are interpreted on
a file tree in memory, with Gusset's own versions of the programs that they commonly call.
"""
