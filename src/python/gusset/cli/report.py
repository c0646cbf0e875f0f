"""Merge the results of any number of runs and machines into a GitHub step summary, badges, a status
JSON and an HTML page."""

import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from gusset.cli.dist import dist_directory
from gusset.errors import GussetError
from gusset.files import write_atomically
from gusset.model import codec
from gusset.model.tests import timings
from gusset.model.tests.results import DIRECTORY, Outcome
from gusset.quoting import printable
from gusset.reports import inputs, lanes, markdown, page, status
from gusset.reports.merge import Report, merge


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        nargs="*",
        type=Path,
        metavar="PATH",
        help="files from dist/results and images' JSON files, or directories to search (dist)",
    )
    add("--output", type=Path, metavar="DIRECTORY", help="where to write (dist/report)")
    add(
        "--lanes",
        type=Path,
        metavar="FILE",
        help="what ./gusset matrix printed, so that a lane which never reported is missed",
    )
    add("--check", action="store_true", help="exit with 1 unless every test passed")
    add("--allow-not-run", action="store_true", help="let --check pass tests that were not run")
    parser.set_defaults(run=_report)


def _report(root: Path, options: Namespace) -> int:
    if options.allow_not_run and not options.check:
        raise GussetError("--allow-not-run only changes what --check accepts. Add --check.")
    dist, expected = dist_directory(root), None
    if options.lanes:
        if not options.lanes.exists() or options.lanes.is_dir():
            raise GussetError(f"--lanes: {options.lanes} is no file. Save ./gusset matrix to it.")
        expected = lanes.parse(options.lanes.read_bytes(), str(options.lanes))
    found = inputs.read(options.paths or filter(Path.exists, [dist]), dist.name)
    if not (found.runs or found.images or found.problems or options.lanes):
        raise GussetError(
            f"There are no results to report. ./pants test leaves them in {dist / DIRECTORY}; "
            "give the directories that hold those of other machines."
        )
    report, directory = merge(found, expected), options.output or dist / "report"
    summary = markdown.render(report)
    _write(report, summary, directory)
    timings.update(dist, (test for run in found.runs for test in run.tests))
    if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(step_summary, "a", encoding="utf-8") as stream:
                stream.write(summary)
        except OSError as error:
            raise GussetError(f"Cannot write to $GITHUB_STEP_SUMMARY: {error.strerror}.") from None

    for line in (*report.errors, *report.gaps, *report.notes):
        print(printable(line), file=sys.stderr)
    print(f"{report.title}\nWrote {directory / 'index.html'}, and the rest beside it.")
    refused = options.check and not _is_good(report, options.allow_not_run)
    return 1 if found.problems or refused else 0


def _write(report: Report, summary: str, directory: Path) -> None:
    documents = {f"badges/{name}": badge for name, badge in status.badges(report).items()}
    # A badge of an earlier report must not stay green for a stack that this one has no word of.
    for old in directory.glob("badges/*.json"):
        if old.name.startswith(("stack-", "image-")):
            documents.setdefault(f"badges/{old.name}", status.absent_badge(old.stem))
    documents["status.json"] = status.document(report)
    texts = {name: f"{codec.dumps(document, indent=2)}\n" for name, document in documents.items()}
    texts |= {"summary.md": summary, "index.html": page.render(report)}
    try:
        write_atomically({directory / name: text.encode() for name, text in texts.items()})
    except (FileExistsError, IsADirectoryError) as error:
        raise GussetError(f"--output: {error.filename} is in the way. Choose another.") from None


def _is_good(report: Report, allow_not_run: bool) -> bool:
    if report.errors or report.gaps or report.with_outcome(Outcome.FAILED, Outcome.NO_RESULT):
        return False
    if report.with_outcome(Outcome.NOT_RUN) and not allow_not_run:
        return False
    return bool(report.with_outcome(Outcome.PASSED, Outcome.NOT_RUN)) or report.nothing_to_run
