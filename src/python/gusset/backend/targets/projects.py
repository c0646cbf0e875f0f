"""`python_project`."""

import posixpath

from pants.engine.target import COMMON_TARGET_FIELDS, BoolField, Dependencies, StringField, Target
from pants.util.strutil import help_text

from gusset.backend.targets.fields import ListField
from gusset.backend.targets.stacks import PythonField
from gusset.backend.targets.tests import SANDBOX_FIELDS
from gusset.model.projects import Project
from gusset.stacks.reading.requirements import normalise


class BuildPythonField(PythonField):
    default = Project.python
    value: str
    help = (
        "The version of CPython that runs the build backend. Compiled code is built by each "
        "stack's instead, unless a build requirement is itself compiled for this one."
    )


class BuildRequiresField(ListField):
    alias = "build_requires"
    default = ()
    value: tuple[str, ...]
    help = (
        "What the build imports besides its `[build-system].requires`, as pip takes it. With "
        "torch, jax, jaxlib or tensorflow in either, it is built against each stack's."
    )


class BuildStackField(StringField):
    alias = "build_stack"
    help = (
        "The stack against which `./pants package` builds the project's own wheel. By default, the "
        "first that lists the project, and one for CUDA before any other."
    )


class PackagesField(ListField):
    alias = "packages"
    default = ()
    value: tuple[str, ...]
    help = (
        "The directories and modules that a test gets by depending on the project, relative to the "
        "BUILD file. By default: all without tests, documents, examples and benchmarks. An image "
        "or PEX file gets the project's wheel, and whatever else is named here."
    )


class MetadataFilesField(ListField):
    alias = "metadata_files"
    default = ()
    value: tuple[str, ...]
    help = (
        "Globs of files that the build reads, relative to the BUILD file. Gusset sees for itself "
        "what a build opens. This is for an untracked or large file outside the project's "
        "directory, and for a file of the wheel that a native program both copies and reads."
    )


class DirectoryField(StringField):
    alias = "directory"
    default = "."
    value: str
    help = (
        "Where the project is, below the BUILD file. It is for a project that cannot have a BUILD "
        "file of its own, as in a submodule."
    )


class BuildField(BoolField):
    alias = "build"
    default = True
    help = (
        "If false, the directory is an application that pip cannot install. The target then only "
        "stands for its code, and has no metadata, lock or wheel."
    )


class PythonProject(Target):
    alias = "python_project"
    core_fields = (
        *COMMON_TARGET_FIELDS,
        *(DirectoryField, BuildField, BuildPythonField, BuildRequiresField, BuildStackField),
        *(PackagesField, MetadataFilesField, Dependencies),
        *SANDBOX_FIELDS,
    )
    help = help_text(
        """
        The Python package whose `pyproject.toml` or `setup.py` is beside this BUILD file.

        Each Python file below it that no other target has is a `python_source`, with the address
        that a BUILD file in its directory would give it.

        Its metadata, console scripts, entry points and generated files go wherever any Python file
        below it goes, as after `pip install -e`. To depend on the target is to depend on all of
        its code. `./pants package` builds its wheel and sdist, with the build backend that
        `./pants generate-lockfiles` pins in `3rdparty/locks/NAME/`.
        """
    )

    def spec(self) -> Project:
        origin = f"{self.address}: `build_requires`"
        requires = sorted({normalise(text, origin) for text in self[BuildRequiresField].value})
        own = self.address.spec_path
        directory = posixpath.normpath(
            posixpath.join(own, self[DirectoryField].value)
        ).removesuffix(".")
        return Project(
            directory,
            self.address.target_name,
            self[BuildPythonField].value,
            tuple(requires),
            None if directory == own else own,
        )
