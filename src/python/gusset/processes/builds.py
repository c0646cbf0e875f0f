"""Builds wheels, each in its sandbox if it has one."""

from gusset.images import sandbox_roots
from gusset.model.builds import BuildRequest
from gusset.model.projects import DistributionsRequest, MetadataRequest, ProjectMetadata
from gusset.model.sandboxes import Sandbox
from gusset.sandboxes.bubblewrap import Bubblewrap
from gusset.stacks.builds.wheel import build_wheel
from gusset.stacks.projects.distributions import build_distributions
from gusset.stacks.projects.metadata import build_metadata
from gusset.store.context import Context


def wheel(context: Context, request: BuildRequest) -> None:
    build_wheel(context, request, _prepared(context, request.sandbox))


def metadata(context: Context, request: MetadataRequest) -> ProjectMetadata:
    return build_metadata(context, request, _prepared(context, request.sandbox))


def distributions(context: Context, request: DistributionsRequest) -> tuple[str, ...]:
    return build_distributions(context, request, _prepared(context, request.sandbox))


def _prepared(context: Context, sandbox: Sandbox | None) -> Bubblewrap | None:
    return sandbox_roots.prepare(context, sandbox) if sandbox else None
