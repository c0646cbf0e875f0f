"""Builds wheels, each in its sandbox if it has one."""

from gusset.model.builds import BuildRequest
from gusset.model.projects import (
    Distributions,
    DistributionsRequest,
    ProjectWheel,
    ProjectWheelRequest,
)
from gusset.model.sandboxes import Sandbox
from gusset.sandboxes import roots
from gusset.sandboxes.bubblewrap import Bubblewrap
from gusset.stacks.builds.wheel import build_wheel
from gusset.stacks.projects import wheels
from gusset.stacks.projects.distributions import build_distributions
from gusset.store.context import Context


def wheel(context: Context, request: BuildRequest) -> None:
    build_wheel(context, request, _prepared(context, request.sandbox))


def project_wheel(context: Context, request: ProjectWheelRequest) -> ProjectWheel:
    return wheels.build_wheel(context, request, _prepared(context, request.sandbox))


def distributions(context: Context, request: DistributionsRequest) -> Distributions:
    return build_distributions(context, request, _prepared(context, request.sandbox))


def _prepared(context: Context, sandbox: Sandbox | None) -> Bubblewrap | None:
    return roots.prepare(context, sandbox) if sandbox else None
