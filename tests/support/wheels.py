"""Toy wheels, built in code."""

import base64
import hashlib
import io
import zipfile
from dataclasses import dataclass

from gusset.model.stacks.pins import Package, canonical_name


@dataclass(frozen=True)
class Wheel:
    name: str
    version: str
    filename: str
    content: bytes

    def pin(self, *via):
        sha256 = hashlib.sha256(self.content).hexdigest()
        via = via or ("-r requirements",)
        return Package(canonical_name(self.name), self.version, self.filename, sha256, via)


def wheel(
    name,
    version="1.0",
    files=None,
    *,
    requires=(),
    scripts=None,
    entry_points="",
    tag="py3-none-any",
    compression=zipfile.ZIP_DEFLATED,
    executable=(),
):
    """By default it holds one module, named after it, that has its VERSION."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    members = dict(
        {f"{module}/__init__.py": f"VERSION = {version!r}\n"} if files is None else files
    )
    extras = {line.split("extra == ")[1].strip("'\"") for line in requires if "extra == " in line}
    members[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + "".join(f"Provides-Extra: {extra}\n" for extra in sorted(extras))
        + "".join(f"Requires-Dist: {line}\n" for line in requires)
    )
    members.setdefault(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
    if scripts:
        lines = "".join(f"{script} = {target}\n" for script, target in scripts.items())
        entry_points += f"[console_scripts]\n{lines}"
    if entry_points:
        members[f"{info}/entry_points.txt"] = entry_points
    members = {k: v.encode() if isinstance(v, str) else v for k, v in members.items()}
    record = "".join(f"{path},{_hash(body)},{len(body)}\n" for path, body in members.items())
    members[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, body in members.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (0o100755 if path in executable else 0o100644) << 16
            archive.writestr(entry, body, compression)
    return Wheel(name, version, f"{module}-{version}-{tag}.whl", buffer.getvalue())


def _hash(body):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(body).digest()).decode().rstrip("=")
