"""Finding and reading results files and the summaries of images."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gusset.errors import GussetError
from gusset.model import codec
from gusset.model.tests import results

_IMAGE_FORMAT = 1
# These directories of `dist` hold other people's JSON.
_FOREIGN = ("coverage", "export", "report", "test", "workloads")


@dataclass(frozen=True)
class ImageSummary:
    target: str
    digest: str
    size: int
    unpacked_size: int
    platforms: tuple[str, ...]


@dataclass
class Inputs:
    runs: list[results.Run] = field(default_factory=list)
    images: list[ImageSummary] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # Files that may hide a failure.
    notes: list[str] = field(default_factory=list)


def read(paths: Iterable[Path], dist_name: str = "dist") -> Inputs:
    found = Inputs()
    seen: dict[str, tuple[Path, str]] = {}
    for path, named in _files(paths, dist_name).items():
        try:
            document = json.loads(path.read_bytes())
            if isinstance(document, dict) and document.get("kind") == results.KIND:
                _add_run(found, seen, path, document)
            elif isinstance(document, dict) and {"target", "digest", "layers"} <= document.keys():
                _add_image(found, document)
            elif named:
                raise ValueError("it is neither results nor an image's summary")
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
            found.problems.append(
                f"{path} is cut short or damaged, so its results are missing. Copy it again from "
                "the run that wrote it, or delete it."
            )
        except OSError as error:
            found.problems.append(f"{path} cannot be read: {error.strerror}.")
        except KeyError as error:
            found.problems.append(f"{path} cannot be used: it has no {error}.")
        except (ValueError, TypeError) as error:
            found.problems.append(f"{path} cannot be used: {error}.")
    found.runs.sort(key=lambda run: (run.finished, run.id))
    found.images.sort(key=lambda image: image.target)
    return found


def _files(paths: Iterable[Path], dist_name: str) -> dict[Path, bool]:
    """List each file once, with whether it was named by itself."""
    files: dict[Path, tuple[Path, bool]] = {}
    for path in paths:
        if not path.exists():
            raise GussetError(f"{path} does not exist. Give results files, or their directories.")
        for file in _below(path, dist_name) if path.is_dir() else [path]:
            files.setdefault(file.resolve(), (file, file == path))
    return dict(files.values())


def _below(top: Path, dist_name: str) -> Iterator[Path]:
    foreign: set[Path] = set()
    for name, below, names in os.walk(top):
        directory, present = Path(name), {*below, *names}
        below[:] = sorted(child for child in below if not child.endswith((".oci", ".pex")))
        if directory in foreign:
            foreign.update(map(directory.joinpath, below))
            # Images that are declared in a directory of such a name land there too.
            names = [n for n in names if f"{n.removesuffix('.json')}.cdx.json" in present]
        elif directory.resolve().name in ("dist", dist_name):
            foreign.update(map(directory.joinpath, _FOREIGN))
        # An archive that was made on a Mac has a ._NAME beside each file.
        wanted = (n for n in sorted(names) if n.endswith(".json") and not n.startswith("._"))
        yield from map(directory.joinpath, wanted)


def _check_format(document: Any, newest: int) -> None:
    if not isinstance(document.get("format"), int):
        raise ValueError("its `format` is not a whole number")
    if document["format"] > newest:
        raise ValueError(f"it has format {document['format']}, and needs a newer Gusset")


def _add_run(found: Inputs, seen: dict[str, tuple[Path, str]], path: Path, document: Any) -> None:
    _check_format(document, results.FORMAT)
    run, digest = results.decode(document), codec.digest(document)
    first, its_digest = seen.setdefault(run.id, (path, digest))
    if its_digest != digest:
        raise ValueError(
            f"it has other results than {first} for the same run. Delete the wrong one"
        )
    if first == path:
        found.runs.append(run)
    else:
        found.notes.append(f"{path} is a duplicate of {first}, and is counted once.")


def _add_image(found: Inputs, document: Any) -> None:
    _check_format(document, _IMAGE_FORMAT)
    values = {name: document[name] for name in ("target", "digest", "size", "unpacked_size")}
    image = codec.decode(ImageSummary, {**values, "platforms": sorted(document["platforms"])})
    if image not in found.images:
        if any(other.target == image.target for other in found.images):
            found.notes.append(f"{image.target} was built with more than one digest.")
        found.images.append(image)
