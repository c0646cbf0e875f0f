"""The tags that a run asks for."""

import re

from pants.engine.internals.options_parsing import _Options
from pants.engine.rules import rule
from pants.engine.streaming_workunit_handler import (
    WorkunitsCallbackFactory,
    WorkunitsCallbackFactoryRequest,
)
from pants.engine.target import Tags
from pants.engine.unions import UnionRule
from pants.option.global_options import GlobalOptions

from gusset.backend import engine
from gusset.backend.targets.tests import StacksField
from gusset.backend.targets.workloads import MatrixField
from gusset.errors import GussetError


def asked_tags(options: GlobalOptions) -> set[str]:
    wanted = (tags.lstrip("+") for tags in options.tag if not tags.startswith("-"))
    return {tag for tags in wanted for tag in tags.split(",")}


class TagCheckRequest:
    """A request for a callback, since no other rule of ours runs when nothing is selected."""


@rule
async def refuse_tags_that_pants_would_misapply(
    _: TagCheckRequest, global_options: GlobalOptions, options: _Options
) -> WorkunitsCallbackFactory:
    """Pants filters a generator that is named by its address before expanding it. One that has a
    tag only on the targets that it generates would be dropped, and the run would pass."""
    asked = asked_tags(global_options)
    for spec in options.options.specs if asked else ():
        if not re.fullmatch(r"(?!-)[^:.*]*:[^:#@]+", spec):
            continue
        generator = await engine.target(await engine.root_address(spec), "the command line")
        if not (generator.has_field(StacksField) or generator.has_field(MatrixField)):
            continue
        for generated in await engine.expanded(generator.address):
            hidden = set(generated[Tags].value or ()) - set(generator[Tags].value or ())
            for tag in sorted(asked & hidden):
                raise GussetError(
                    f"--tag={tag} cannot select among the tests of {spec}, because Pants applies "
                    f"it before it expands that target.\nName its directory, as in "
                    f"{generator.address.spec_path or '//'}:, or single tests, as in "
                    f"{generated.address}"
                )
    return WorkunitsCallbackFactory(lambda: None)


EXTRA_RULES = [UnionRule(WorkunitsCallbackFactoryRequest, TagCheckRequest)]
