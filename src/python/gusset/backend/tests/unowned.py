"""Refusing a run that would pass over test files, because no test target owns them."""

from pants.engine.fs import PathGlobs

from gusset.backend import engine
from gusset.backend.command_line import SelectedPaths
from gusset.backend.tests.discovery import Discovery
from gusset.backend.versions import Get
from gusset.errors import GussetError
from gusset.quoting import first_few


async def check_all_are_owned() -> None:
    if not (unowned := (await Get(Discovery)).unowned):
        return
    selected = await Get(SelectedPaths)
    named, ignored = await engine.matching_paths(map(PathGlobs, (selected.globs, selected.ignored)))
    if paths := sorted(set(unowned).intersection(named.files).difference(ignored.files)):
        raise GussetError(
            f"pytest would run {first_few(paths, 5)}, but no test target owns "
            f"{'them' if paths[1:] else 'it'}.\nRun ./pants tailor ::, or add "
            'accelerator_tests(name="tests", stacks=[...]) to a BUILD file above. If that is no '
            "test, leave it out in pytest's settings, as with `norecursedirs`."
        )
