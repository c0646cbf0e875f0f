"""What locking needs of a stack's projects: their declarations, completed by their backends."""

from collections.abc import Iterable, Sequence
from email.message import Message
from pathlib import Path

from gusset.model.projects import Project
from gusset.model.stacks.pins import Package, canonical_name, filename_in
from gusset.model.stacks.project_pins import ProjectPins, chosen_requirements
from gusset.model.stacks.stack import ListedProject, Stack
from gusset.stacks.projects.locking import core_metadata
from gusset.stacks.reading.projects import ProjectFiles
from gusset.stacks.reading.pyprojects import take_metadata
from gusset.store.context import Context


def _metadata_if_needed(context: Context, listed: ListedProject) -> Message | None:
    root = Path(context.machine.build_root)
    if not (listed.is_built and ProjectFiles.read(root, listed.directory).is_dynamic):
        return None
    project = Project(listed.directory, listed.name, listed.python, listed.build_requires)
    return core_metadata(context, root, project)


def completed(context: Context, stack: Stack) -> list[ProjectFiles]:
    projects = []
    for listed in stack.choice.projects:
        projects.append(ProjectFiles.read(Path(context.machine.build_root), listed.directory))
        if metadata := _metadata_if_needed(context, listed):
            take_metadata(projects[-1].declared, metadata)
        elif projects[-1].declared.dependencies:  # Poetry lets an application have no name.
            projects[-1].declared.name = projects[-1].declared.name or canonical_name(listed.name)
    return projects


def pins_of(
    context: Context, stack: Stack, projects: Sequence[ProjectFiles], packages: Iterable[Package]
) -> ProjectPins:
    assert stack.followed
    own = tuple(sorted(each.declared.name for each in projects if each.declared.name))
    requirements = tuple(
        (
            listed.directory,
            chosen_requirements(metadata.get_all("Requires-Dist", ()), stack.choice, own),
        )
        for listed in stack.choice.projects
        if (metadata := _metadata_if_needed(context, listed))
    )
    files = {(filename_in(pin.url), pin.url) for pin in packages if pin.url}
    return ProjectPins(
        stack.followed.git_sources,
        tuple(sorted(files - stack.wheel_urls.items())),
        requirements,
        own if requirements else (),
    ).with_addresses(stack.followed, hidden=True)
