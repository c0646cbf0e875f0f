"""What an image holds, as a record for people and as a CycloneDX bill of materials."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlencode

from gusset.debian import control
from gusset.images.bases.prepared_base import PreparedBase
from gusset.model.bases import DebianPins
from gusset.model.images.image import ImageRequest, Variant
from gusset.model.platforms import PLATFORMS
from gusset.model.references import Reference
from gusset.model.stacks.pins import Environment

FORMAT = 1
RECORD_PATH = "/usr/share/gusset/contents.json"
SBOM_PATH = "/usr/share/gusset/sbom.cdx.json"

Record = Mapping[str, Any]


def describe(
    request: ImageRequest, variant: Variant, base: PreparedBase, environment: Environment
) -> Record:
    """Record an image's contents. `environment` is what was installed, less what the base had."""
    sources = {source.package: source for source in variant.sources}
    packages: list[dict[str, Any]] = []
    for pin in environment.packages:
        package: dict[str, Any] = {
            "name": pin.name,
            "version": pin.version,
            "file": pin.filename,
            "sha256": pin.sha256,
            "required_by": [name for name in pin.via if not name.startswith("-r ")],
        }
        if source := sources.get(pin.name):
            patches = [{"origin": origin, "sha256": sha256} for origin, sha256 in source.patches]
            package["source"] = {"url": source.url, "commit": source.commit, "patches": patches}
        packages.append(package)
    if base.preinstalled:
        for kept in base.preinstalled.kept.values():
            packages.append({"name": kept.name, "version": kept.version, "from_base": True})
    release = dict(re.findall(r'(?m)^(\w+)="?([^"\n]*)', base.files.text("etc/os-release")))
    libraries = () if base.preinstalled else environment.interpreter.packages
    return {
        "format": FORMAT,
        "image": request.name,
        "platform": variant.platform,
        "stack": environment.stack,
        "accelerator": request.accelerator,
        "base": {
            "image": str(variant.base.source) if isinstance(variant.base.source, Reference) else "",
            "os": release.get("ID", ""),
            "os_version": release.get("VERSION_ID", ""),
            "glibc": base.files.glibc,
        },
        "packages": sorted(packages, key=lambda package: package["name"]),
        "interpreter": [vars(library) for library in libraries],
        "system_packages": sorted(_system(variant, base), key=lambda package: package["name"]),
    }


def _system(variant: Variant, base: PreparedBase) -> Iterator[dict[str, str]]:
    hashes = {}
    if isinstance(pins := variant.base.source, DebianPins):
        hashes = {pin.name: {"sha256": pin.sha256} for pin in (*pins.packages, *pins.optional)}
    for fields in control.paragraphs(base.files.text("var/lib/dpkg/status").splitlines()):
        if fields.get("Status", "").endswith(" installed") and "Package" in fields:
            name, version = fields["Package"], fields.get("Version", "")
            # Debian's advisories name source packages, as `glibc` or `util-linux (2.38.1-5)`.
            source, _, own_version = fields.get("Source", name).rstrip(")").partition(" (")
            yield {
                "name": name,
                "version": version,
                "architecture": fields.get("Architecture", ""),
                "source": source,
                "source_version": own_version or version,
                **hashes.get(name, {}),
            }


def bill_of_materials(records: Sequence[Record], digest: str = "") -> dict[str, Any]:
    """Make a CycloneDX document. It has no time or serial number, so equal images stay equal."""
    image = {"type": "container", "bom-ref": "image", "name": records[0]["image"]}
    if digest:
        image |= {"version": digest, "purl": _purl("oci", image["name"].lower(), digest)}
    components: list[dict[str, Any]] = []
    needs: dict[str, list[str]] = {"image": []}
    for record in records:
        platform = record["platform"]
        for key, component in dict(_components(record)).items():
            where = [
                {"name": "gusset:platform", "value": platform},
                *component.get("properties", ()),
            ]
            components.append({**component, "bom-ref": f"{platform}/{key}", "properties": where})
            needs["image"].append(f"{platform}/{key}")
        for package in record["packages"]:
            for user in package.get("required_by", ()):
                reference = f"{platform}/pypi/{package['name']}"
                needs.setdefault(f"{platform}/pypi/{user}", []).append(reference)
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "component": image,
            "tools": {"components": [{"type": "application", "name": "gusset"}]},
        },
        "components": components,
        "dependencies": [{"ref": user, "dependsOn": needs[user]} for user in needs],
    }


def _components(record: Record) -> Iterator[tuple[str, dict[str, Any]]]:
    system, release = record["base"]["os"], record["base"]["os_version"]
    subdir = PLATFORMS[record["platform"]].conda_subdir
    if system:
        yield "os", {"type": "operating-system", "name": system, "version": release}
    distro = {"distro": f"{system}-{release}"} if system else {}
    for deb in record["system_packages"]:
        upstream = f"{deb['source']}@{deb['source_version']}"
        qualifiers = {"arch": deb["architecture"], **distro, "upstream": upstream}
        component = _library(f"deb/{system or 'debian'}", deb, **qualifiers)
        # Grype takes the source package from the package URL, and Trivy from these.
        component["properties"] = [
            {"name": "aquasecurity:trivy:SrcName", "value": deb["source"]},
            {"name": "aquasecurity:trivy:SrcVersion", "value": deb["source_version"]},
        ]
        yield f"deb/{deb['name']}", component
    for pin in record["interpreter"]:
        yield f"conda/{pin['name']}", _library("conda", pin, channel="conda-forge", subdir=subdir)
    for package in record["packages"]:
        component = _library("pypi", package)
        source = package.get("source", {})
        if source.get("commit"):
            notes = (f"{patch['origin']} sha256:{patch['sha256']}" for patch in source["patches"])
            component["pedigree"] = {
                "commits": [{"uid": source["commit"]}],
                "patches": [{"type": "unofficial"} for _ in source["patches"]],
                "notes": "\n".join(notes),
            }
        if source.get("url", "").startswith(("https://", "http://", "ssh://")):
            component["externalReferences"] = [{"type": "vcs", "url": source["url"]}]
        yield f"pypi/{package['name']}", component


def _library(kind: str, package: Record, **qualifiers: str) -> dict[str, Any]:
    name, version = package["name"], package["version"]
    component: dict[str, Any] = {"type": "library", "name": name, "version": version}
    component["purl"] = _purl(kind, name, version, **qualifiers)
    if "sha256" in package:
        component["hashes"] = [{"alg": "SHA-256", "content": package["sha256"]}]
    return component


def _purl(kind: str, name: str, version: str, **qualifiers: str) -> str:
    at = f"@{quote(version, safe=':')}" if version else ""
    given = {key: value for key, value in qualifiers.items() if value}
    query = f"?{urlencode(given)}" if given else ""
    return f"pkg:{kind}/{quote(name, safe='')}{at}{query}"
