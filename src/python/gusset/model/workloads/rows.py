"""A row of a workload as its fields declare it, and the checks that make a workload of it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from gusset.errors import GussetError, choices
from gusset.model.workloads import mesh, tpu_slices
from gusset.model.workloads.checks import Checks, Metric, compiled
from gusset.model.workloads.workload import Shape


@dataclass(frozen=True)
class Row:
    """Apart from `address`, each attribute is the value of the field of that name."""

    address: str
    nodes: int
    devices: int
    process_per_device: bool
    tpu_type: str | None
    slices: int
    tpu_hosts: int
    entry_point: str | None
    command: Sequence[str] | None
    args: Sequence[str] | None
    wrapper: Sequence[str] | None
    env: Mapping[str, str] | None
    mesh: Mapping[str, Any]
    require_logs: tuple[str, ...] | None
    forbid_logs: tuple[str, ...] | None
    artifacts: Mapping[str, Any]
    steps: int
    metrics: Mapping[str, Any]

    def shape(self, accelerator: str, *, has_slices: bool) -> Shape:
        if not self.tpu_type:
            if (
                self.slices > 1
                or self.tpu_hosts
                or (has_slices and self.devices and self.nodes > 1)
            ):
                raise self._invalid("tpu_type", 'is needed for several TPU hosts, as in "v6e-16".')
            return Shape(accelerator, self.nodes, self.devices, self.process_per_device)
        with self._blaming("tpu_type"):
            tpu = tpu_slices.slice_of(self.tpu_type, self.tpu_hosts)
            if not has_slices:
                raise GussetError(
                    f"it needs a stack or image for TPUs, and this is for {accelerator}."
                )
            if self.nodes > 1 or self.devices or self.process_per_device:
                raise GussetError(
                    "it decides `nodes`, `devices` and `process_per_device`. Leave them out."
                )
        return Shape(accelerator, self.slices * tpu.hosts, tpu.chips_per_host, False, tpu)

    def invocation(self, shape: Shape) -> tuple[tuple[str, ...], dict[str, str]]:
        """The command and the variables, with all filled in that is the same for every rank."""
        if bool(self.entry_point) == bool(self.command):
            raise GussetError(f"{self.address}: give either `entry_point` or `command`.")
        total = shape.total_devices
        values = {"nodes": shape.nodes, "devices": max(shape.devices, 1), "total_devices": total}
        with self._blaming("mesh"):
            values |= mesh.split(self.mesh, shape.islands, total // shape.islands)
        program = self.command or ("python", "-m", self.entry_point or "")
        words, env = (*(self.wrapper or ()), *program, *(self.args or ())), self.env or {}
        for name in env:
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise self._invalid("env", f"has {name!r}, which is no name of a variable.")
        with self._blaming("args"):
            command = tuple(filled_in(word, values) for word in words)
            return command, {name: filled_in(text, values) for name, text in env.items()}

    def checks(self) -> Checks:
        required, forbidden = self.require_logs or (), self.forbid_logs or ()
        for alias, patterns in (("require_logs", required), ("forbid_logs", forbidden)):
            with self._blaming(alias):
                list(map(compiled, patterns))
        for pattern, count in self.artifacts.items():
            is_glob = re.fullmatch(r"(?!/|.*\.\.|.*\*\*[^/]|.*[^/]\*\*).+", pattern)
            if type(count) is not int or count < 0 or not is_glob:
                problem = f'has {pattern!r}: {count!r}. Give a glob and a number, as in "*.pb": 1.'
                raise self._invalid("artifacts", problem)
        with self._blaming("metrics"):
            metrics = tuple(Metric.declared(*each) for each in self.metrics.items())
        if self.steps and not metrics:
            raise self._invalid("steps", "counts the steps of `metrics`. Declare one.")
        return Checks(required, forbidden, tuple(self.artifacts.items()), self.steps, metrics)

    def metrics_added_to(self, shared: Row) -> dict[str, dict[str, Any]]:
        """Merge this row's metrics, key by key, into those that all rows share."""
        old, new = shared.metrics, self.metrics
        with self._blaming("metrics"):
            if not all(isinstance(each, dict) for each in (*old.values(), *new.values())):
                raise GussetError('write them as in {"loss": {"better": "lower"}}.')
        return {name: {**old.get(name, {}), **new.get(name, {})} for name in {**old, **new}}

    def _invalid(self, alias: str, problem: str) -> GussetError:
        return GussetError(f"{self.address}: `{alias}` {problem}")

    @contextmanager
    def _blaming(self, alias: str) -> Iterator[None]:
        try:
            yield
        except GussetError as error:
            raise GussetError(f"{self.address}: `{alias}`: {error}") from None


def filled_in(text: str, values: Mapping[str, int]) -> str:
    """Replace `{NAME}` if it is known, but not `${NAME}`. `{{NAME}}` stands for `{NAME}` itself."""
    if "\0" in text:
        raise GussetError(f"{text!r} holds a NUL, which no program can be given.")

    def value(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:-1] if match[1] in values else match[0]
        if match[2] not in values and match[2].startswith(("ici_", "dcn_")):
            raise GussetError(f"{match[0]} stands for nothing. {choices(match[2], values)}")
        return str(values.get(match[2], match[0]))

    return re.sub(r"\{\{(\w+)\}\}|(?<!\$)\{(\w+)\}", value, text)
