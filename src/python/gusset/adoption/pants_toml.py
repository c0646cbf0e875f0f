"""The `pants.toml` that Gusset needs, and what an existing one lacks."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from gusset.adoption.release import PANTS_VERSION
from gusset.errors import GussetError

BACKENDS = ("pants.backend.python", "gusset.backend")
# Where Bazel has the name BUILD.
OWN_BUILD_FILE = "BUILD.gusset"

_NEW = """\
[GLOBAL]
pants_version = "{version}"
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
tailor_requirements_targets = false

[python-infer]
# The other parser needs Pex, which Pants would download.
use_rust_parser = true
"""


def new(*, beside_bazel: bool) -> str:
    patterns = f'build_patterns = ["{OWN_BUILD_FILE}"]\n' * beside_bazel
    text = _NEW.format(version=PANTS_VERSION, backends=json.dumps(BACKENDS), patterns=patterns)
    return text + f'\n[tailor]\nbuild_file_name = "{OWN_BUILD_FILE}"\n' * beside_bazel


def additions(document: Mapping[str, Any]) -> list[str]:
    """The lines to add, each after the name of its section."""
    options = document.get("GLOBAL", {})
    version = options.get("pants_version", PANTS_VERSION)
    if version != PANTS_VERSION:
        raise GussetError(
            f"This repository uses Pants {version}, which Gusset does not support: it runs on "
            f"Pants {PANTS_VERSION} only. Nothing was written.\nSet pants_version to that, or give "
            "the code that needs Gusset a build root of its own with `gusset init DIRECTORY`."
        )
    lines = []
    if "pants_version" not in options:
        lines.append(f'[GLOBAL] pants_version = "{PANTS_VERSION}"')
    listed = options.get("backend_packages", ())
    listed = listed.get("add", ()) if isinstance(listed, dict) else listed
    if missing := [name for name in BACKENDS if name not in listed]:
        lines.append(f"[GLOBAL] backend_packages: add {', '.join(map(json.dumps, missing))}")
    if "interpreter_constraints" not in document.get("python", {}):
        lines.append('[python] interpreter_constraints = [">=3.9"]')
    if not document.get("python-infer", {}).get("use_rust_parser"):
        lines.append("[python-infer] use_rust_parser = true")
    return lines


def suggestions(document: Mapping[str, Any]) -> list[str]:
    lines = []
    if document.get("changed", {}).get("dependents") != "transitive":
        lines.append('[changed] dependents = "transitive"  # --changed-since follows locks')
    if document.get("python", {}).get("tailor_source_targets", True):
        lines.append("[python] tailor_source_targets = false  # tailor proposes Gusset's tests")
    return lines
