"""What a stack would resolve to if neither its platforms nor its glibc held it back."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import replace

from gusset.platforms import AMD64
from gusset.stacks import substitutes
from gusset.stacks.uv import Problem, Uv, UvError
from gusset.store.pins import Package

_NEWEST_GLIBC = "2.40"


class Unrestricted:
    """One serves all of a stack's platforms, which mostly ask the same question."""

    def __init__(self) -> None:
        self._solving = threading.Lock()
        self._answers: list[tuple[tuple[str, Problem], Mapping[str, str]]] = []

    def versions(self, uv: Uv, problem: Problem, pins: list[Package]) -> Mapping[str, str]:
        uv = replace(uv, platform=AMD64, stack=replace(uv.stack, glibc=_NEWEST_GLIBC))
        try:
            # A whole resolution is needed only to learn why a pin is not the newest.
            versions = {pin.name: pin.version for pin in pins}
            if versions.items() <= uv.newest(versions).items():
                return versions
            return self._solve(uv, problem)
        except UvError:
            return {}

    def _solve(self, uv: Uv, problem: Problem) -> Mapping[str, str]:
        question = (uv.interpreter.version, problem)
        with self._solving:
            for asked, answer in self._answers:
                if asked == question:
                    return answer
            warn = uv.fetcher.progress.warn
            pins = substitutes.solve(uv.stack.substitutes, problem, uv.solve, warn)
            answer = {name: pin.version for name, pin in pins.items()}
            self._answers.append((question, answer))
            return answer
