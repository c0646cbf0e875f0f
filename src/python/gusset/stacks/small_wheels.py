"""Writing a wheel from a few files in memory, with the same bytes each time."""

import base64
import csv
import hashlib
import io
import zipfile
from collections.abc import Mapping


def write_wheel(members: Mapping[str, bytes]) -> bytes:
    """Zip these files, which must include a .dist-info/WHEEL, with a new RECORD."""
    info = next(name for name in members if name.endswith(".dist-info/WHEEL")).rpartition("/")[0]
    files = {name: content for name, content in members.items() if name != f"{info}/RECORD"}
    record = io.StringIO()
    rows = [(name, f"sha256={_hash(content)}", len(content)) for name, content in files.items()]
    csv.writer(record, lineterminator="\n").writerows([*rows, (f"{info}/RECORD", "", "")])
    files[f"{info}/RECORD"] = record.getvalue().encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as wheel:
        for name, content in files.items():
            wheel.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def _hash(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
