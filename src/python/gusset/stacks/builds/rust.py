"""Fetching the crates of a Cargo.lock before a build, which then needs no network."""

import os
import shlex
import subprocess
from pathlib import Path

from gusset import urls
from gusset.model import codec
from gusset.model.projects import fingerprint
from gusset.stacks.builds.directory import BuildDirectory
from gusset.stacks.reading.toml_files import entry, read_toml
from gusset.store.context import Context

_LOCK = "Cargo.lock"


def _manifests(project: Path, files: list[Path]) -> dict[Path, Path]:
    """Map the manifests that a build may use to their locks. Only maturin says which it does."""
    document = read_toml(project, "pyproject.toml")
    found = [path for path in files if path.name == "Cargo.toml" and project in path.parents]
    if "maturin" in str(entry("pyproject.toml", document, "build-system", dict).get("requires")):
        named = entry("pyproject.toml", document, "tool.maturin", dict).get("manifest-path")
        found = [Path(os.path.normpath(project / (named or "Cargo.toml")))]
    locks = {path.parent for path in files if path.name == _LOCK}
    by_lock = {}
    for manifest in sorted(found, key=lambda path: -len(path.parts)):
        if directory := next((each for each in manifest.parents if each in locks), None):
            by_lock[directory / _LOCK] = manifest
    return {manifest: lock for lock, manifest in by_lock.items()}


def _crates(lock: Path) -> set[str]:
    packages = read_toml(lock.parent, _LOCK).get("package", ())
    return {f"{p['name']} {p['version']} {p['source']}" for p in packages if "source" in p}


def digest_of_others(build: BuildDirectory, files: list[Path]) -> str:
    """Hash the files in crates' directories that a macro may read behind rustc's back."""
    crates = {path.parent for path in files if path.name == "Cargo.toml"}
    others = (p for p in files if p.suffix not in (".rs", ".py") and crates.intersection(p.parents))
    return codec.digest({build.inside(p): fingerprint(p) for p in others if p.is_file()})


def _without_windows(project: Path) -> dict[str, str]:
    """Drop a feature that does nothing on Linux, and whose crate cargo leaves out of the lock."""
    table = entry("pyproject.toml", read_toml(project, "pyproject.toml"), "tool.maturin", dict)
    features = table.get("features", ())
    kept = [name for name in features if not str(name).endswith("/generate-import-lib")]
    if kept == list(features) or not all(isinstance(name, str) for name in kept):
        return {}
    return {"MATURIN_PEP517_ARGS": shlex.join(["--features", ",".join(kept)])}


def fetch_crates(
    context: Context, build: BuildDirectory, rust: Path, files: list[Path]
) -> dict[str, str]:
    """Have cargo download them with this machine's settings, and check their hashes."""
    home = build.scratch / "cargo"
    home.mkdir()
    variables = {"CARGO_HOME": str(home), **_without_windows(build.project)}
    if build.sandbox and build.sandbox.bubblewrap.network:  # It may want crates beyond the lock.
        return variables | {"GUSSET_CRATES": str(home)}
    variables["GUSSET_CRATES"] = str(build.scratch / "crates")
    if build.sandbox:
        variables["CARGO_NET_OFFLINE"] = "true"
    manifests = _manifests(build.project, files)
    locked = {lock: (lock.read_bytes(), _crates(lock)) for lock in manifests.values()}
    if not any(crates for _, crates in locked.values()):
        return variables
    first, *others = manifests
    command = [f"{rust}/bin/cargo", "vendor", "--respect-source-config", f"--manifest-path={first}"]
    machine = context.machine
    environ = {
        **{name: text for name, text in machine.user_environ.items() if name.startswith("CARGO_")},
        **machine.client_environ(),
        "RUSTC": str(rust / "bin/rustc"),
    }
    if machine.certificates:
        environ.setdefault("CARGO_HTTP_CAINFO", machine.certificates)
    # Not --locked: the lock of an sdist also has the crates of a workspace that was left out.
    done = subprocess.run(
        [*command, *(f"--sync={path}" for path in others), build.scratch / "crates"],
        cwd=build.project,
        env=environ,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        build.log.write_text(urls.redact(done.stderr))
        raise build.failure("cargo could not fetch its crates")
    for lock, (content, crates) in locked.items():
        if added := sorted(_crates(lock) - crates):
            raise build.refusal(
                f"its {_LOCK} is stale: it lacks {added[0].rpartition(' ')[0]}",
                f"Run `cargo update --workspace`, and commit the {_LOCK}.",
            )
        lock.write_bytes(content)
    (home / "config.toml").write_text(build.inside(done.stdout))
    return variables
