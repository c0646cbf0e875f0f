"""Resolving a stack for one platform."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from gusset.errors import GussetError
from gusset.stacks import checks, substitutes
from gusset.stacks.builds.survey import Surveyor
from gusset.stacks.requirements import name_of
from gusset.stacks.unrestricted import Unrestricted
from gusset.stacks.uv import Metadata, Problem, Uv, UvError
from gusset.store import urls
from gusset.store.pins import Package, canonical_name


@dataclass
class Resolver:
    uv: Uv
    surveyor: Surveyor
    unrestricted: Unrestricted
    inherited: Mapping[str, Package]
    preferred: Mapping[str, str]
    upgrade: tuple[str, ...]
    # The sdists whose metadata Gusset makes itself, against the stack, instead of leaving it to uv.
    _surveyed: set[str] = field(default_factory=set)

    def resolve(self) -> dict[str, Package]:
        try:
            problem, pins = self._converge(self._problem())
            pins = self.uv.with_files(problem, pins)
        except UvError as error:
            raise self._explained(error) from None
        newest = partial(self.unrestricted.versions, self.uv, problem)
        platform, python = self.uv.platform.name, self.uv.interpreter.version
        checks.check(checks.Subject(self.uv.stack, platform, python, pins, newest))
        return pins

    def _problem(self) -> Problem:
        stack = self.uv.stack
        sources = set(map(canonical_name, stack.source_names))
        self._surveyed = {build.package for build in stack.builds} - sources
        inherited = [pin for pin in self.inherited.values() if not pin.source]
        return Problem(
            stack.requirements,
            stack.test_runner,
            constraints=(*stack.constraints, *(f"{pin.name}=={pin.version}" for pin in inherited)),
            overrides=tuple(self._keeping_extras(override) for override in stack.overrides),
            excludes=stack.excludes,
            preferred=self.preferred,
            upgrade=self.upgrade,
            from_sdist=tuple(sorted(self._surveyed)),
        )

    def _keeping_extras(self, override: str) -> str:
        """An override replaces all of a requirement: `jax==0.8` would drop jax[cuda13]'s extra."""
        name = name_of(override)
        found = (re.match(rf"{name}\[(.*?)\]", each) for each in self.uv.stack.requirements)
        extras = ",".join(match[1] for match in found if match)
        return (
            override.replace(name, f"{name}[{extras}]", 1)
            if extras and "[" not in override
            else override
        )

    def _converge(self, problem: Problem) -> tuple[Problem, dict[str, Package]]:
        """Resolve, read the metadata of what must be built, and repeat until none is unknown.

        A setup.py may import torch, so its metadata needs pins, and the pins need its metadata.
        """
        if targets := self.surveyor.targets:
            try:
                without = replace(
                    problem, excludes=(*problem.excludes, *map(canonical_name, targets))
                )
                provisional = self._solve(without)[1]
            except UvError:
                provisional = {}
            problem = replace(
                problem,
                sources={name: self.surveyor.of_target(name, provisional) for name in targets},
            )
            names = {metadata.name for metadata in problem.sources.values()}
            self._surveyed -= names
            problem = replace(problem, from_sdist=tuple(sorted(self._surveyed)))
        while True:
            problem, pins = self._solve(problem)
            known = {(each.name, each.version) for each in problem.metadata}
            unknown = {
                name: pin
                for name, pin in pins.items()
                if name in self._surveyed and (name, pin.version) not in known
            }
            if not unknown:
                return problem, pins
            sdists = self.uv.with_files(problem, unknown).values()
            found = (
                replace(self.surveyor.of_sdist(pin, pins), version=pin.version) for pin in sdists
            )
            problem = replace(problem, metadata=(*found, *problem.metadata))

    def _solve(self, problem: Problem) -> tuple[Problem, dict[str, Package]]:
        while True:
            blank = {Metadata(name) for name in self._surveyed} - set(problem.metadata)
            problem = replace(problem, metadata=(*problem.metadata, *blank))
            try:
                return problem, self._substituted(problem)
            except UvError as error:
                name = canonical_name(error.unbuildable)
                if not name or name in self._surveyed:
                    raise
                self._surveyed.add(name)

    def _substituted(self, problem: Problem) -> dict[str, Package]:
        uv = self.uv
        return substitutes.solve(uv.stack.substitutes, problem, uv.solve, uv.fetcher.progress.warn)

    def _explained(self, error: UvError) -> GussetError:
        stack, output = self.uv.stack, str(error)
        index = urls.origin(self.uv.fetcher.machine.index_url)
        blamed = [
            pin
            for pin in self.inherited.values()
            if f" {pin.name}=={pin.version}" in output.replace("\n", " ")
        ]
        if re.search(r"\b40[13] [A-Z]", output):
            fix = "The index refused the request. Put its credentials in ~/.netrc, or correct them"
        elif error.unsatisfiable and "filtered by `exclude-newer`" in output and not blamed:
            fix = (
                "Move the stack's `exclude_newer` to a later date, or remove it if an index gives "
                "no upload times"
            )
        elif error.unsatisfiable and blamed:
            reasons = "; ".join(f"{pin} ({pin.reason})" for pin in blamed)
            fix = (
                f"It extends {stack.parents[0].address}, and so must keep its pins: {reasons}.\n"
                "Change them there, or depart from one with "
                f'overrides=["{blamed[0].name}==VERSION"]'
            )
        elif error.unsatisfiable:
            fix = (
                f"These requirements cannot be met from {index}. Change the stack's "
                "`requirements`, "
                "or lift another package's constraint with `overrides`"
            )
        else:
            fix = f"Check that the index {index} can be reached, or set [gusset].index_url"
        return GussetError(
            f"{stack.address} could not be locked for {self.uv.platform.name}:\n{output}\n"
            f"{fix}, then run {stack.lock_command}"
        )
