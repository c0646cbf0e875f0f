"""`git_source` and `local_source`."""

import re
from collections.abc import Iterator

from pants.engine.target import COMMON_TARGET_FIELDS, MultipleSourcesField, StringField, Target
from pants.util.strutil import help_text

from gusset.backend.targets.fields import Checked, ListField


class UrlField(Checked, StringField):
    alias = "url"
    required = True
    value: str
    help = "The repository, as git takes it. A relative path starts at the build root."

    @classmethod
    def problems(cls, value: str) -> Iterator[str]:
        if re.match(r"https?://[^/]*@", value):
            yield (
                "has credentials in a URL. Remove them, and let git's own helpers or ~/.netrc "
                "supply them."
            )


class RefField(StringField):
    alias = "ref"
    default = "HEAD"
    value: str
    help = "The branch, tag or commit to follow. The lock pins its commit."


class SubdirectoryField(StringField):
    alias = "subdirectory"
    default = ""
    value: str
    help = "Where the Python project is, if not at the top."


class PatchesField(Checked, ListField):
    alias = "patches"
    help = (
        "Applied in order, and frozen into the lock. Each is a file beside the BUILD file whose "
        "name ends in `.patch` or `.diff`; a ref of the repository, such as `pull/123/head`; or a "
        "fork's ref, as `URL#REF`."
    )

    @classmethod
    def problems(cls, value: tuple[str, ...]) -> Iterator[str]:
        return (problem for origin in value for problem in UrlField.problems(origin))


class GitSourceTarget(Target):
    alias = "git_source"
    core_fields = (*COMMON_TARGET_FIELDS, UrlField, RefField, SubdirectoryField, PatchesField)
    help = help_text(
        """
        A git repository, with its submodules and LFS files, for a stack's `git_sources` or a
        build's `sources`. Name it after the package that it holds.

        `--gusset-source=NAME=URL#REF` or `--gusset-source=NAME=PATH` replaces it for one run.
        """
    )


class ProjectSourcesField(MultipleSourcesField):
    default = ("**/*", "!BUILD", "!**/BUILD", "!locks/**")
    help = "The project's files. An edit to any of them builds it again."


class LocalSourceTarget(Target):
    alias = "local_source"
    core_fields = (*COMMON_TARGET_FIELDS, ProjectSourcesField)
    help = (
        "The Python project in this BUILD file's directory, to be built into a wheel by a stack "
        "that lists it in `local_sources`. Name it after its package. A `python_project` does the "
        "same with no listing, and builds nothing after an edit to Python code."
    )
