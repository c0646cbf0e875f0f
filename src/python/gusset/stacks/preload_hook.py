"""Loads shared libraries just before the import that needs them and cannot find them.

This file is copied into environments, with a .pth file that calls `install`. It runs whenever
their Python starts, so it imports next to nothing.
"""

import os
import sys


def _locate(path: str) -> str:
    places = (os.path.join(root, path) for root in (sys.base_prefix, *sys.path))
    return next(filter(os.path.exists, places), "")


class _Preloader:
    def __init__(self, module: str, libraries: tuple[str, ...], variables: dict[str, str]) -> None:
        self._module, self._libraries, self._variables = module, libraries, variables

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """Load the libraries. This finds no module, so the import goes on as usual."""
        if name != self._module:
            return
        import ctypes

        for library in filter(None, map(_locate, self._libraries)):
            ctypes.CDLL(library)
        for variable, directory in self._variables.items():
            if found := _locate(directory):
                os.environ.setdefault(variable, found)


def install(module: str, libraries: tuple[str, ...], variables: dict[str, str]) -> None:
    sys.meta_path.insert(0, _Preloader(module, libraries, variables))
