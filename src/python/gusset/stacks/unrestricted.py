"""What a stack would resolve to if neither its platforms nor its glibc held it back."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gusset.platforms import AMD64
from gusset.stacks import substitutes
from gusset.stacks.uv import Problem, Uv, UvError
from gusset.store.pins import Package

_NEWEST_GLIBC = "2.40"


@dataclass
class _Question:
    problem: Problem
    _solving: threading.Lock = field(default_factory=threading.Lock)
    _answer: Mapping[str, str] | None = None

    def answer(self, uv: Uv) -> Mapping[str, str]:
        with self._solving:
            if self._answer is None:
                warn = uv.fetcher.progress.warn
                pins = substitutes.solve(uv.stack.substitutes, self.problem, uv.solve, warn)
                self._answer = {name: pin.version for name, pin in pins.items()}
            return self._answer


class Unrestricted:
    """One serves all of a stack's platforms, which mostly ask the same question."""

    def __init__(self) -> None:
        self._asking = threading.Lock()
        self._questions: list[_Question] = []

    def versions(self, uv: Uv, problem: Problem, pins: list[Package]) -> Mapping[str, str]:
        stack = replace(uv.stack, glibc=_NEWEST_GLIBC)
        uv = replace(uv, stack=stack, platform=AMD64, interpreter=uv.host_interpreter)
        try:
            # A whole resolution is needed only to learn why a pin is not the newest.
            versions = {pin.name: pin.version for pin in pins}
            if versions.items() <= uv.newest(versions).items():
                return versions
            return self._question(problem).answer(uv)
        except UvError:
            return {}

    def _question(self, problem: Problem) -> _Question:
        with self._asking:
            for question in self._questions:
                if question.problem == problem:
                    return question
            self._questions.append(question := _Question(problem))
            return question
