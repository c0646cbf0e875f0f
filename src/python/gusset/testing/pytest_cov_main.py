"""Does for all tests together what pytest-cov does at the end of a run.

It runs in a test's environment, since what counts as a statement or a branch depends on the
versions of Python and coverage.py, and on its plugins. So it imports nothing of Gusset. It reads
its job from standard input, and writes a `CoverageSummary`.
"""

import io
import json
import os
import sys
from pathlib import Path
from typing import Any

import coverage
from coverage.results import should_fail_under


def main(job: dict[str, Any]) -> dict[str, Any]:
    sys.path += map(os.path.abspath, job["source_roots"])  # For a plugin of the repository's.
    output = Path(job["outputs"], job["directory"])
    output.mkdir(parents=True)
    merged = coverage.Coverage(str(output / ".coverage"), config_file=job["config"] or False)
    merged.set_option("run:relative_files", True)
    merged.set_option("run:parallel", False)
    merged.combine(job["data"])
    if not merged.get_data().has_arcs():
        merged.get_data().add_lines({})  # It touches no file while it is empty.
    merged.get_data().touch_files(_all_sources(job))
    merged.save()
    try:
        percent, table = _write_reports(merged, job, output)
        files = _missed_in_each_file(merged, job["summary"]) if job["lists_files"] else []
    except coverage.exceptions.NoDataError:
        percent, table, files = 0, "", []
    precision = merged.config.precision
    return {
        "percent": percent,
        "table": table,
        "is_enough": not should_fail_under(percent, job["fail_under"], precision),
        "precision": precision,
        "files": files,
    }


def _write_reports(merged: Any, job: dict[str, Any], output: Path) -> tuple[float, str]:
    reports, table = dict(job["reports"]), io.StringIO()

    def place(kind: str, usual: str) -> str:
        given = os.path.normpath(reports[kind])
        if kind.endswith("append") or given == "." or given.startswith(("/", "..")):
            return str(output / usual)
        Path(job["outputs"], given).parent.mkdir(parents=True, exist_ok=True)
        return str(Path(job["outputs"], given))

    terminal = reports.get("term-missing", reports.get("term"))
    percent = merged.report(
        file=table,
        ignore_errors=True,
        show_missing="term-missing" in reports or None,
        skip_covered=terminal == "skip-covered" or None,
    )
    if "html" in reports:
        merged.html_report(directory=place("html", "htmlcov"), ignore_errors=True)
    for name in {"xml", "json", "lcov"}.intersection(reports):
        write = getattr(merged, f"{name}_report")
        write(outfile=place(name, f"coverage.{name}"), ignore_errors=True)
    for name in {"markdown", "markdown-append"}.intersection(reports):
        with open(place(name, "coverage.md"), "w") as file:
            merged.report(file=file, ignore_errors=True, output_format="markdown")
    return percent, "" if terminal is None else table.getvalue()


def _missed_in_each_file(merged: Any, scratch: str) -> list[dict[str, Any]]:
    merged.json_report(outfile=scratch, ignore_errors=True)
    files = []
    for path, found in json.loads(Path(scratch).read_bytes())["files"].items():
        total = found["summary"]["num_statements"] + found["summary"].get("num_branches", 0)
        branches = (f"{start}>{end}" for start, end in found.get("missing_branches", ()))
        missed = " ".join([*map(str, found["missing_lines"]), *branches])
        files.append({"path": path, "total": total, "missed": missed})
    return files


def _all_sources(job: dict[str, Any]) -> set[str]:
    """Have coverage.py list the files that count, whether or not a test imported them."""
    directories = []
    for name in job["sources"]:
        as_a_package = (os.path.join(root, *name.split(".")) for root in job["source_roots"])
        directories += list(filter(os.path.isdir, (name, *as_a_package)))[:1]
    if not directories:
        return set()
    idle = coverage.Coverage(None, config_file=job["config"] or False, source=directories)
    idle.set_option("run:relative_files", True)
    idle.set_option("run:disable_warnings", ["no-data-collected", "module-not-imported"])
    idle.start()
    idle.stop()
    return {path for path in idle.get_data().measured_files() if not path.startswith(".gusset/")}


if __name__ == "__main__":
    given = json.load(sys.stdin)
    Path(given["summary"]).write_text(json.dumps(main(given)))
