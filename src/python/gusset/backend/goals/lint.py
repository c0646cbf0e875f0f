"""`./pants lint`, `fmt` and `fix`, with ruff. They take files, whether or not targets own them."""

import glob
import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pants.core.goals.fix import FixFilesRequest, FixResult
from pants.core.goals.fmt import FmtFilesRequest
from pants.core.goals.lint import AbstractLintRequest, LintFilesRequest, LintResult, LintSubsystem
from pants.core.util_rules.partitions import Partitions
from pants.engine.fs import Digest, Snapshot
from pants.engine.process import ProcessCacheScope
from pants.engine.rules import rule
from pants.engine.unions import UnionMembership, UnionRule
from pants.util.logging import LogLevel

from gusset.backend import engine, processes
from gusset.backend.tools import ruff_inputs
from gusset.backend.tools.environments import tool_of
from gusset.backend.tools.options import RuffOptions, is_skipped
from gusset.backend.versions import Get
from gusset.errors import GussetError
from gusset.model.linting import RuffFiles, RuffFilesRequest, RuffRun, ToolOutput

logger = logging.getLogger(__name__)

# Each batch would repeat this, and Pants says it too.
_ALL_IS_WELL = re.compile(r"\A(All checks passed!|\d+ files? already formatted)\n\Z")


class Check(LintFilesRequest):
    tool_name = tool_id = "ruff"


class Fix(FixFilesRequest):
    tool_name = tool_id = "ruff"


class Format(FmtFilesRequest):
    tool_name = tool_id = "ruff-format"


class CheckFormat(LintFilesRequest):
    """`lint` could use `Format`, but a file that it cannot parse would end the run at once."""

    tool_name = tool_id = "ruff-format"


@dataclass(frozen=True)
class Candidates:
    files: tuple[str, ...]


@dataclass(frozen=True)
class Invocation:
    arguments: tuple[str, ...]
    files: Digest
    edits: bool = False


@dataclass(frozen=True)
class Outcome:
    output: ToolOutput
    edited: Digest


@rule
async def choose_files(
    candidates: Candidates, options: RuffOptions, unions: UnionMembership
) -> RuffFiles:
    if not candidates.files or is_skipped(options, unions.get(AbstractLintRequest)):
        return RuffFiles()
    tool = await tool_of("ruff", options.stack)
    to_check, to_format = map(ruff_inputs.search_arguments, (options.args, options.format_args))
    return await processes.run(
        RuffFilesRequest(tool.environment, candidates.files, to_check, to_format),
        "Find the files for ruff",
        inputs=await ruff_inputs.settings_for(candidates.files, (*to_check, *to_format)),
        wheels=tool.wheels,
        cache_scope=ProcessCacheScope.SUCCESSFUL,
    )


async def _ruff_files(files: tuple[str, ...]) -> RuffFiles:
    return await Get(RuffFiles, Candidates(files))


def _partition(files: Sequence[str]) -> Partitions:  # type: ignore[type-arg]
    return Partitions.single_partition(files) if files else Partitions()


def _editable(files: Sequence[str]) -> list[str]:
    """Drop the files that Pants would fail to read, since it takes their names for globs."""
    if odd := [path for path in files if glob.escape(path) != path or path.startswith("!")]:
        logger.warning(f"Pants cannot edit {', '.join(odd)}. Take *, ?, [ and ! out of the name.")
    return [path for path in files if path not in odd]


@rule
async def run_ruff(request: Invocation, options: RuffOptions) -> Outcome:
    """Run ruff. Pants memoizes this rule, but not those that return a goal's result."""
    arguments, files = request.arguments, request.files
    contents = await engine.contents(files)
    names, tool = tuple(contents), await tool_of("ruff", options.stack)
    settings = await ruff_inputs.settings_for(names, arguments)
    call = await processes.prepare(
        RuffRun(tool.environment, arguments, names),
        f"Run ruff {arguments[0]} on {len(names)} files",
        inputs=await engine.merged(
            files,
            # A configuration file can be among those that an earlier tool has just edited.
            await engine.subset(settings, ["**", *(f"!/{n}" for n in names if n.endswith("toml"))]),
            await ruff_inputs.stand_ins_for(contents),
        ),
        wheels=tool.wheels,
        output_files=names if request.edits else (),
        cache_scope=ProcessCacheScope.SUCCESSFUL,
    )
    return Outcome(*await processes.run_for_any_result(call))


async def _lint(name: str, arguments: tuple[str, ...], files: Iterable[str]) -> LintResult:
    digest = await engine.globbed(map(glob.escape, files))
    output = (await Get(Outcome, Invocation(arguments, digest))).output
    return LintResult(output.status, _ALL_IS_WELL.sub("", output.stdout), output.stderr, name)


async def _edit(name: str, arguments: tuple[str, ...], files: Snapshot) -> FixResult:
    outcome = await Get(Outcome, Invocation(arguments, files.digest, edits=True))
    output, edited = outcome.output, outcome.edited
    if not output.finished:
        raise GussetError(
            f"{(output.stderr or output.stdout).strip()}\n"
            "No file was changed. Correct that, or add the file to ruff's `extend-exclude`."
        )
    return FixResult(files, await engine.snapshot(edited), output.stdout, output.stderr, name)


@rule
async def files_to_check(request: Check.PartitionRequest) -> Partitions:  # type: ignore[type-arg]
    return _partition((await _ruff_files(request.files)).linted)


@rule
async def files_to_fix(request: Fix.PartitionRequest) -> Partitions:  # type: ignore[type-arg]
    return _partition(_editable((await _ruff_files(request.files)).linted))


@rule
async def files_to_format(request: Format.PartitionRequest) -> Partitions:  # type: ignore[type-arg]
    return _partition(_editable((await _ruff_files(request.files)).formatted))


@rule
async def files_to_check_the_format_of(
    request: CheckFormat.PartitionRequest,
    goal: LintSubsystem,
) -> Partitions:  # type: ignore[type-arg]
    return _partition(() if goal.skip_formatters else (await _ruff_files(request.files)).formatted)


@rule(desc="Lint with ruff", level=LogLevel.DEBUG)
async def check(batch: Check.Batch, options: RuffOptions) -> LintResult:  # type: ignore[type-arg]
    arguments = ("check", *options.args, "--no-fix", "--no-fix-only")
    return await _lint(batch.tool_name, arguments, batch.elements)


@rule(desc="Check the format with ruff", level=LogLevel.DEBUG)
async def check_format(batch: CheckFormat.Batch, options: RuffOptions) -> LintResult:  # type: ignore[type-arg]
    arguments = ("format", "--check", *options.format_args)
    return await _lint(batch.tool_name, arguments, batch.elements)


@rule(desc="Fix with ruff", level=LogLevel.DEBUG)
async def fix(batch: Fix.Batch, options: RuffOptions) -> FixResult:
    return await _edit(batch.tool_name, ("check", *options.args, "--fix"), batch.snapshot)


@rule(desc="Format with ruff", level=LogLevel.DEBUG)
async def format_files(batch: Format.Batch, options: RuffOptions) -> FixResult:
    return await _edit(batch.tool_name, ("format", *options.format_args), batch.snapshot)


def _rules(tool: type[AbstractLintRequest], *, in_lint: bool) -> list[UnionRule]:
    """Register a tool either for `lint` or for the goals that edit. Pants would do both."""
    for_lint = (AbstractLintRequest, AbstractLintRequest.Batch, LintFilesRequest.PartitionRequest)
    return [union for union in tool.rules() if (union.union_base in for_lint) == in_lint]


EXTRA_RULES = [
    *_rules(Check, in_lint=True),
    *_rules(CheckFormat, in_lint=True),
    *_rules(Fix, in_lint=False),
    *_rules(Format, in_lint=False),
]
