"""The values that pass between the steps of a test or a workload: plan, run, judge and report."""

from __future__ import annotations

from dataclasses import dataclass

from gusset.backend.inputs.widening import Reach
from gusset.backend.processes import Call
from gusset.model.execution.findings import Findings
from gusset.model.sandboxes import Sandbox
from gusset.model.stacks.stack import Stack
from gusset.model.tests.verdicts import Expectations


@dataclass(frozen=True)
class Scope:
    """How much an attempt gets beyond what is declared."""

    inputs: tuple[str, ...] = ()  # The globs that earlier attempts were found to need.
    whole_stack: bool = False  # In spite of `slice_stack`.
    whole_repository: bool = False
    stops_at_a_miss: bool = True
    only_collects: bool = False  # On the CPU, to learn whether it has any case for its devices.
    is_asked_for: bool = False  # By name, although pytest's own search passes it over.


@dataclass(frozen=True)
class Plan:
    """One attempt, ready to run."""

    call: Call[Findings]
    expected: Expectations
    reach: Reach | None = None  # None if it has none of the repository's files.
    sandbox: Sandbox | None = None
    stack: Stack | None = None  # If that is where its packages come from.
    hardware: str = ""  # The model of its devices.
    slice: tuple[str, ...] = ()  # Its packages, if they are not all of the stack's.


@dataclass(frozen=True)
class NoPlan:
    """Why a test does not start. With an objection it fails, and with an excuse it is not run."""

    objection: str = ""
    excuse: str = ""
    is_empty: bool = False  # It has no case, and was not expected to.
