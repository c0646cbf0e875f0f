"""The pytest plugin that keeps one process to its share of the suite.

A project's settings speak of the whole suite: where its tests are, how many workers run it and how
much it must cover. Each would go wrong if every file's process obeyed it.

It runs in the stack's environment, so it imports nothing of Gusset.
"""

import json
import os
import re
import zlib
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest  # pants: no-infer-dep

# A `Share`, and where coverage's data goes.
_SHARE = json.loads(Path(__file__).with_suffix(".json").read_bytes())
_START = Path.cwd()
_CAN_ASK = int(pytest.__version__.partition(".")[0]) >= 7  # Earlier hooks take other paths.

found: dict[str, Any] = {}  # Fields of the `Session`, which `pytest_checks.py` writes.


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> Generator[None, Any, None]:
    options = early_config.known_args_namespace
    if getattr(options, "numprocesses", None) and not _SHARE["may_use_workers"]:
        options.numprocesses, options.dist, options.distload = 0, "no", False  # For pytest-cov.
        args += ["-n0", "--dist=no"]
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    marker = _SHARE["marker"]
    if marker and not any(word.startswith("-m") for word in config.invocation_params.args):
        # Settings say `not gpu` for the sake of machines that have none. So a marked case is also
        # taken if they would take it without that mark.
        given = config.option.markexpr
        unmarked = re.sub(rf"(?<![^\s(]){marker}(?![^\s)])", f"({marker} and not {marker})", given)
        if unmarked != given:
            config.option.markexpr = f"({given}) or ({marker} and ({unmarked}))"


@pytest.hookimpl(trylast=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    if not (plugin := _pytest_cov(session.config)) or not _SHARE["coverage_data"]:
        return
    options, settings = plugin.options, plugin.cov_controller.cov.config
    sources = options.cov_source or settings.source or ()
    reports = plugin.cov_controller.cov_report  # Its default is a list.
    details = reports if isinstance(reports, dict) else dict.fromkeys(reports)
    found["coverage"] = {
        "sources": [os.path.relpath(each) if os.path.isabs(each) else each for each in sources],
        "config": os.path.relpath(settings.config_file) if settings.config_file else "",
        "reports": sorted((kind, detail or "") for kind, detail in details.items()),
        "fail_under": options.cov_fail_under or 0,
    }
    options.cov_fail_under = 0
    reports.clear()
    settings.disable_warnings += ["no-data-collected", "module-not-imported"]


def _pytest_cov(config: pytest.Config) -> Any:
    plugin = config.pluginmanager.get_plugin("_cov")
    is_active = getattr(plugin, "cov_controller", None) and not hasattr(config, "workerinput")
    return plugin if is_active else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    config, own = session.config, _SHARE["paths"]
    if not own:
        return
    testpaths = [_START / each.partition("::")[0] for each in config.args if each not in own]
    ignored = [
        file
        for file, start in _SHARE["searched_from"]
        if _CAN_ASK and _is_passed_over(session, _START / file, _START / start, testpaths)
    ]
    found["ignored"] = ignored
    config.args = [each for each in own if each.partition("::")[0] not in ignored]


def _is_passed_over(session: pytest.Session, file: Path, start: Path, named: list[Path]) -> bool:
    """Ask what pytest asks as it searches. It asks nothing about a file that it is given."""
    steps = [*reversed(file.parents), file]
    if named and not session.config.getoption("pyargs") and not set(named) & set(steps):
        return True
    steps = steps[max(steps.index(each) for each in (start, *named) if each in steps) + 1 :]
    return any(
        session.gethookproxy(step.parent).pytest_ignore_collect(
            collection_path=step, config=session.config
        )
        for step in steps
    )


if _CAN_ASK and _SHARE["left_out"]:
    _LEFT_OUT = {_START / path for path in _SHARE["left_out"]}

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(collection_path: Path) -> "bool | None":
        return collection_path in _LEFT_OUT or None


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(config: Any, items: list[Any]) -> Generator[None, Any, None]:
    collected = list(items)
    yield  # Other plugins may add the marker.
    if marker := _SHARE["marker"]:
        is_marked = {item: bool(item.get_closest_marker(marker)) for item in items}
        others = [item for item in items if is_marked[item] != _SHARE["takes_marked"]]
        items[:] = [item for item in items if is_marked[item] == _SHARE["takes_marked"]]
        for item in others:
            item.gusset_is_for_the_other_half = True
        config.hook.pytest_deselected(items=others)
    if _SHARE["shards"] > 1:
        _keep_this_shard(items, collected)


def _keep_this_shard(items: list[Any], collected: list[Any]) -> None:
    """Deal out each file's cases by name, since a plugin may shuffle them in each process.

    Those that were deselected count too, so that `-k` leaves each case in its shard.
    """

    def file_of(item: Any) -> str:  # pytest 6 has only `fspath`.
        return os.path.relpath(getattr(item, "path", None) or item.fspath, _START)

    marker, files = _SHARE["marker"], {file_of(item): set[str]() for item in items}
    for item in {*collected, *items}:
        if not marker or bool(item.get_closest_marker(marker)) == _SHARE["takes_marked"]:
            files.get(file_of(item), set()).add(item.nodeid)
    cases = {file: sorted(names) for file, names in files.items()}
    own = {n for names in cases.values() for n in names[_SHARE["shard"] - 1 :: _SHARE["shards"]]}
    items[:] = [item for item in items if item.nodeid in own]
    found["sharded"] = [(f, f"{zlib.crc32(ascii(names).encode()):x}") for f, names in cases.items()]


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    """Save what pytest-cov measured, with the paths that every test's copy has in common."""
    if "coverage" not in found:
        return
    measurement = _pytest_cov(session.config).cov_controller.cov
    data = measurement.get_data()
    saved = type(data)(_SHARE["coverage_data"])
    paths = {path: os.path.relpath(_START / path, _START) for path in data.measured_files()}
    paths = {path: own for path, own in paths.items() if not own.startswith("../")}
    saved.erase()
    if measurement.config.branch:  # The data does not say so if nothing ran.
        saved.add_arcs({own: data.arcs(path) or () for path, own in paths.items()})
    else:
        saved.add_lines({own: data.lines(path) for path, own in paths.items()})
