"""What a test runs in on a cluster, if it names no image."""

from pants.engine.target import Target

from gusset.backend.code import key
from gusset.backend.stacks.sandboxes import pinned_system
from gusset.backend.targets.tests import TestSystemPackagesField
from gusset.model.images.image import Base, ImageRequest, Settings, Stage, Variant
from gusset.model.platforms import host_platform
from gusset.model.tests.run import PytestRun


async def image_for(test: Target, run: PytestRun) -> ImageRequest:
    """Describe an image of a run's environment, on the system that its sandbox would have.

    It holds no code and no test's address, so that all tests of a stack share it through any edit.
    """
    environment, names = run.environment, test[TestSystemPackagesField].value or ()
    _, pins = await pinned_system(test)
    stage = Stage(
        environment.stack,
        tuple(sorted(set(names))),
        settings=Settings(optional_libraries=("*",)),  # As in a sandbox, the test finds that out.
        downloads=run.downloads,
    )
    return ImageRequest(
        name=f"{environment.stack.rpartition(':')[2]}-tests",
        accelerator=run.need.accelerator,
        stages=(stage,),
        variants=(Variant(host_platform().name, Base("the sandbox", pins), (environment,)),),
        compiler=environment.interpreter,
        builder_digest=key("gusset.images.build"),
    )
