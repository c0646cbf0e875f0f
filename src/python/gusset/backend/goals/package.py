"""`./pants package`."""

from dataclasses import dataclass, replace

from pants.base.build_root import BuildRoot
from pants.core.goals.package import BuiltPackage, BuiltPackageArtifact, PackageFieldSet
from pants.core.util_rules.distdir import DistDir
from pants.engine.fs import EMPTY_DIGEST
from pants.engine.internals.options_parsing import _Options
from pants.engine.rules import rule
from pants.engine.target import Target
from pants.engine.unions import UnionRule
from pants.option.global_options import GlobalOptions
from pants.util.logging import LogLevel

from gusset.backend import engine, processes
from gusset.backend.dist import DistPaths
from gusset.backend.goals.publish import destination_of, relatives_of
from gusset.backend.images import layer_records
from gusset.backend.images.pexes import PexFields, build_pex
from gusset.backend.images.requests import prepare_image
from gusset.backend.images.shipping import data_lines
from gusset.backend.images.shipping_checks import check_origins, check_whole
from gusset.backend.inputs.build_setups import setups_of
from gusset.backend.inputs.project_builds import built, fallback_version
from gusset.backend.inputs.projects import Projects, tree_of
from gusset.backend.notices import post_now
from gusset.backend.options import GussetOptions
from gusset.backend.stacks.declarations import stack_of
from gusset.backend.stacks.locks import is_an_unlocked_tpu_stack
from gusset.backend.targets.fields import StackField
from gusset.backend.targets.images import BaseField, ImageTagsField
from gusset.backend.targets.projects import BuildField
from gusset.backend.versions import Get
from gusset.backend.working_tree import WorkingTree
from gusset.errors import GussetError
from gusset.model.images import tags
from gusset.model.images.image import SBOM_SUFFIX, SUMMARY_SUFFIX, PackageRequest
from gusset.model.projects import WHEEL, DistributionsRequest
from gusset.model.references import local_name

_UNLOCKED = "Not built, because their TPU stacks have no lock:"
_FALLBACK = "Warning: do not release what was built from these projects:"


@dataclass(frozen=True)
class ImageFieldSet(PackageFieldSet):
    required_fields = (BaseField,)


@dataclass(frozen=True)
class PexFieldSet(PexFields, PackageFieldSet):
    pass


@dataclass(frozen=True)
class ProjectFieldSet(PackageFieldSet):
    required_fields = (BuildField,)

    @classmethod
    def opt_out(cls, tgt: Target) -> bool:
        return not tgt[BuildField].value


@rule(desc="Build a wheel and an sdist", level=LogLevel.DEBUG)
async def package_project(target: ProjectFieldSet, projects: Projects) -> BuiltPackage:
    (project,) = await built(
        [next(p for p in projects.built if p.spec.name == target.address.target_name)], None
    )
    tree, (setup,) = await tree_of(project.project), await setups_of([project.project], None)
    paths = {*tree.paths, *(await Get(WorkingTree)).files.keys() & project.contents.read}
    tree = replace(tree, paths=tuple(sorted(paths - project.leftovers)))
    if fallback := await fallback_version(project):
        await post_now(_FALLBACK, f"- {fallback}")
    # Never cached, because it reads the working tree and git's history where they are.
    call = await processes.prepare(
        DistributionsRequest(tree, setup.environment, setup.toolchain, setup.sandbox),
        f"Build the wheel and sdist of {target.address}",
        wheels=setup.wheels,
        output_directories=[WHEEL],
    )
    made, outputs = await processes.run_for_files(call)
    used = {*project.contents.read, *made.sources, *(path for _, path in project.contents.code)}
    await check_whole(target.address, [project])
    await check_origins(target.address, used - project.leftovers, declared=())
    artifacts = tuple(map(BuiltPackageArtifact, made.names))
    return BuiltPackage(await engine.unprefixed(outputs, WHEEL), artifacts)


@dataclass(frozen=True)
class Goals:
    publishes: bool
    only_publishes: bool
    is_by_glob: bool  # The command line names no target by itself.


@rule
def read_goals(command_line: _Options) -> Goals:
    """Say whether this run publishes, which Pants does not tell the rules that package."""
    goals = list(command_line.options.goals)
    return Goals(
        "publish" in goals,
        goals == ["publish"],
        all(spec.endswith(":") for spec in command_line.options.specs),
    )


@rule(desc="Build an image", level=LogLevel.DEBUG)
async def package_image(
    target: ImageFieldSet,
    options: GussetOptions,
    global_options: GlobalOptions,
    root: BuildRoot,
    dist: DistDir,
    goals: Goals,
) -> BuiltPackage:
    stack = await stack_of((await engine.target(target.address, str(target.address)))[StackField])
    if goals.is_by_glob and not goals.publishes and await is_an_unlocked_tpu_stack(stack):
        await post_now(_UNLOCKED, f"- {target.address}. Run {stack.fresh_lock_command}")
        return BuiltPackage(EMPTY_DIGEST, ())
    image = await prepare_image(target.address)
    place = DistPaths.of(target.address, root, dist)
    summary, sbom = place.stem + SUMMARY_SUFFIX, place.stem + SBOM_SUFFIX
    declared, destination = await engine.target(target.address, str(target.address)), None
    if goals.only_publishes and not options.image_archive:
        destination = destination_of(declared, options)
    templates = options.image_tags or declared[ImageTagsField].value or ()
    likely = tags.independent_of_content(templates, local_name(target.address.target_name))
    keys, inputs = tuple[str, ...](), image.inputs
    if destination and (global_options.remote_cache_read or global_options.remote_cache_write):
        keys = layer_records.keys_of(image.request, destination)
        inputs = await engine.merged(inputs, await layer_records.recall(keys))
    for fallback in image.provenance.fallback_versions:
        if goals.publishes:
            raise GussetError(f"{target.address} cannot be published: {fallback}")
        await post_now(_FALLBACK, f"- {fallback}")
    # Never cached, because the layout in dist/ is a side effect: Pants can write only what passes
    # through its own store, and gigabytes should not. Gusset's store remembers the layers.
    call = await processes.prepare(
        PackageRequest(
            image.request,
            place.absolute(".oci"),
            place.stem,
            options.image_archive,
            image.provenance,
            destination,
            tuple(sorted(likely)),
            options.rebuild,
            await relatives_of(declared, options) if destination else (),
            keys,
        ),
        f"Build the image {target.address}",
        inputs=inputs,
        wheels=image.wheels,
        output_files=[summary, sbom],
    )
    table, outputs = await processes.run_for_files(call)
    await layer_records.remember(keys)
    lines = (
        f"Wrote {place.relative('.oci')}",
        *table.splitlines(),
        *data_lines(image.provenance.data, summary),
    )
    artifacts = (BuiltPackageArtifact(sbom), BuiltPackageArtifact(summary, lines))
    return BuiltPackage(outputs, artifacts)


@rule(desc="Build a PEX", level=LogLevel.DEBUG)
async def package_pex(target: PexFieldSet, root: BuildRoot, dist: DistDir) -> BuiltPackage:
    place = DistPaths.of(target.address, root, dist)
    request, summary = await build_pex(target, place)
    lines = (f"Wrote {place.relative('.pex')}", *data_lines(request.data, request.summary))
    return BuiltPackage(summary, (BuiltPackageArtifact(request.summary, lines),))


EXTRA_RULES = [
    UnionRule(PackageFieldSet, kind) for kind in (ImageFieldSet, PexFieldSet, ProjectFieldSet)
]
