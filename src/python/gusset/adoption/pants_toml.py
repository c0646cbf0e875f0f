"""The `pants.toml` that Gusset needs, and what an existing one lacks."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from gusset.adoption.release import ARCHIVE
from gusset.errors import GussetError
from gusset.model import pants_versions

BACKENDS = ("pants.backend.python", "gusset.backend")
# Where Bazel has the name BUILD.
OWN_BUILD_FILE = "BUILD.gusset"
_ARCHIVE = f"%(buildroot)s/{ARCHIVE}"
Sections = Mapping[str, Mapping[str, object]]

_NEW = """\
[GLOBAL]
pants_version = "{version}"
# So that any Pants finds Gusset, and not only ./pants.
pythonpath = ["{archive}"]
backend_packages = {backends}
{patterns}
# With a remote cache: waiting for an answer costs less than downloading a stack or taking a GPU,
# and a built wheel needs more than the default 3 s to upload.
remote_cache_rpc_timeout_millis = 20000
session_end_tasks_timeout = 300

[anonymous-telemetry]
enabled = false

[changed]
dependents = "transitive"

[python]
# Pants requires a value. Each stack pins its own interpreter.
interpreter_constraints = [">=3.9"]
# Gusset proposes the targets for Python files instead, with its own for tests.
tailor_source_targets = false
tailor_pex_binary_targets = false
tailor_py_typed_targets = false
tailor_requirements_targets = false

[python-infer]
# The other parser needs Pex, which Pants would download.
use_rust_parser = true
"""


def new(*, beside_bazel: bool, sections: Sections | None = None) -> str:
    patterns = f'build_patterns = ["{OWN_BUILD_FILE}"]\n' if beside_bazel else ""
    text = _NEW.format(
        version=pants_versions.OWN,
        backends=json.dumps(BACKENDS),
        patterns=patterns,
        archive=_ARCHIVE,
    )
    more = {"source": {}, **(sections or {})}
    # Imports start from each project's directory, and from any `src` in it.
    more["source"] = {"marker_filenames": ["pyproject.toml"], **more["source"]}
    if beside_bazel:
        more["tailor"] = {"build_file_name": OWN_BUILD_FILE}
    for name, options in sorted(more.items()):
        text += "\n".join([f"\n[{name}]", *_lines(options), ""]) if options else ""
    return text


def to_add(sections: Sections) -> list[str]:
    """List some options for the user to add, each after the name of its section."""
    return [f"[{name}] {line}" for name, options in sections.items() for line in _lines(options)]


def _lines(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, dict):
            pairs = (f"{json.dumps(key)} = {json.dumps(item)}" for key, item in value.items())
            text = f"{{ {', '.join(pairs)} }}"
        else:
            text = json.dumps(value)
        yield f"{name} = {text}"


def version_in(document: Mapping[str, Any]) -> str:
    return str(document.get("GLOBAL", {}).get("pants_version", pants_versions.OWN))


def check_version(document: Mapping[str, Any]) -> None:
    if not pants_versions.is_supported(version := version_in(document)):
        raise GussetError(pants_versions.refusal(version))


def _listed(document: Mapping[str, Any], name: str) -> list[str]:
    listed = document.get("GLOBAL", {}).get(name, ())
    return list(map(str, listed.get("add", ()) if isinstance(listed, dict) else listed))


def _path_line(document: Mapping[str, Any]) -> list[str]:
    has_it = any(entry.endswith(ARCHIVE) for entry in _listed(document, "pythonpath"))
    return [] if has_it else [f'[GLOBAL] pythonpath: add "{_ARCHIVE}"']


def additions(document: Mapping[str, Any], *, has_own_pants: bool) -> list[str]:
    """List the lines that a pants.toml must gain, each after the name of its section."""
    check_version(document)
    options, version = document.get("GLOBAL", {}), version_in(document)
    lines = []
    if "pants_version" not in options:
        lines.append(f'[GLOBAL] pants_version = "{version}"')
    lines += _path_line(document) if has_own_pants else []
    listed = _listed(document, "backend_packages")
    if missing := [name for name in BACKENDS if name not in listed]:
        lines.append(f"[GLOBAL] backend_packages: add {', '.join(map(json.dumps, missing))}")
    if "interpreter_constraints" not in document.get("python", {}):
        lines.append('[python] interpreter_constraints = [">=3.9"]')
    if not document.get("python-infer", {}).get("use_rust_parser", version != pants_versions.OWN):
        lines.append("[python-infer] use_rust_parser = true")
    return lines


def suggestions(document: Mapping[str, Any], *, has_own_pants: bool) -> list[str]:
    lines = [] if has_own_pants else [f"{line}  # for any Pants" for line in _path_line(document)]
    if has_own_pants:  # The rest would change what its own targets do.
        return lines
    if document.get("changed", {}).get("dependents") != "transitive":
        lines.append('[changed] dependents = "transitive"  # --changed-since follows locks')
    if document.get("python", {}).get("tailor_source_targets", True):
        lines.append("[python] tailor_source_targets = false  # tailor proposes Gusset's tests")
    return lines
