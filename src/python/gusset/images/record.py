"""What an image holds, as a record for people and as a CycloneDX bill of materials."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlencode

from gusset.images.bases.foundation import Foundation
from gusset.images.debian import control
from gusset.images.spec import ImageRequest, Variant
from gusset.platforms import PLATFORMS
from gusset.store.pins import Environment

FORMAT = 1
RECORD_PATH = "/usr/share/gusset/contents.json"
SBOM_PATH = "/usr/share/gusset/sbom.cdx.json"

Record = Mapping[str, Any]


def describe(
    request: ImageRequest, variant: Variant, base: Foundation, environment: Environment
) -> Record:
    """`environment` is what was installed: with a vendor's Python, less than the whole stack."""
    sources = {source.package: source for source in variant.sources}
    packages: list[dict[str, Any]] = []
    for pin in environment.packages:
        packages.append(
            {
                "name": pin.name,
                "version": pin.version,
                "file": pin.filename,
                "sha256": pin.sha256,
                "required_by": [name for name in pin.via if not name.startswith("-r ")],
            }
        )
        if source := sources.get(pin.name):
            patches = [{"origin": origin, "sha256": sha256} for origin, sha256 in source.patches]
            packages[-1]["source"] = {
                "url": source.url,
                "commit": source.commit,
                "patches": patches,
            }
    for each in base.vendor.kept.values() if base.vendor else ():
        packages.append({"name": each.name, "version": each.version, "from_base": True})
    release = dict(re.findall(r'(?m)^(\w+)="?([^"\n]*)', base.files.text("etc/os-release")))
    libraries = () if base.vendor else environment.interpreter.packages
    return {
        "format": FORMAT,
        "image": request.name,
        "platform": variant.platform,
        "stack": environment.stack,
        "accelerator": request.accelerator,
        "base": {
            "image": "".join(map(str, variant.base.image)),
            "os": release.get("ID", ""),
            "os_version": release.get("VERSION_ID", ""),
            "glibc": base.files.glibc,
        },
        "packages": sorted(packages, key=lambda package: package["name"]),
        "interpreter": [vars(library) for library in libraries],
        "system_packages": sorted(_system(request, variant, base), key=lambda each: each["name"]),
    }


def _system(request: ImageRequest, variant: Variant, base: Foundation) -> Iterator[dict[str, str]]:
    for pins in variant.base.debian:
        names = (name for stage in request.stages for name in stage.system_packages)
        for pin in (*pins.packages, *pins.added_by(names)):
            yield {"name": pin.name, "version": pin.version, "sha256": pin.sha256}
        return
    for fields in control.paragraphs(base.files.text("var/lib/dpkg/status").splitlines()):
        if fields.get("Status", "").endswith(" installed") and "Package" in fields:
            yield {"name": fields["Package"], "version": fields.get("Version", "")}


def bill_of_materials(records: Sequence[Record], digest: str = "") -> dict[str, Any]:
    """It has no time or serial number, which would make equal images differ."""
    image = {"type": "container", "bom-ref": "image", "name": records[0]["image"]}
    if digest:
        image |= {"version": digest, "purl": _purl("oci", image["name"].lower(), digest)}
    components: list[dict[str, Any]] = []
    needs: dict[str, list[str]] = {"image": []}
    for record in records:
        platform = record["platform"]
        for key, component in dict(_components(record)).items():
            where = [{"name": "gusset:platform", "value": platform}]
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
    platform = PLATFORMS[record["platform"]]
    if system:
        yield "os", {"type": "operating-system", "name": system, "version": release}
    for each in record["system_packages"]:
        distribution = {"distro": f"{system}-{release}"} if system else {}
        kind = f"deb/{system or 'debian'}"
        yield f"deb/{each['name']}", _library(kind, each, distribution)
    for each in record["interpreter"]:
        channel = {"channel": "conda-forge", "subdir": platform.conda_subdir}
        yield f"conda/{each['name']}", _library("conda", each, channel)
    for each in record["packages"]:
        component = _library("pypi", each, {})
        source = each.get("source", {})
        if source.get("commit"):
            component["pedigree"] = {
                "commits": [{"uid": source["commit"]}],
                "patches": [{"type": "unofficial"} for _ in source["patches"]],
                "notes": "\n".join(
                    f"{p['origin']} sha256:{p['sha256']}" for p in source["patches"]
                ),
            }
        if source.get("url", "").startswith(("https://", "http://", "ssh://")):
            component["externalReferences"] = [{"type": "vcs", "url": source["url"]}]
        yield f"pypi/{each['name']}", component


def _library(kind: str, package: Record, qualifiers: Mapping[str, str]) -> dict[str, Any]:
    name, version = package["name"], package["version"]
    component: dict[str, Any] = {"type": "library", "name": name, "version": version}
    component["purl"] = _purl(kind, name, version) + f"?{urlencode(qualifiers)}" * bool(qualifiers)
    if "sha256" in package:
        component["hashes"] = [{"alg": "SHA-256", "content": package["sha256"]}]
    return component


def _purl(kind: str, name: str, version: str) -> str:
    return f"pkg:{kind}/{quote(name, safe='')}" + f"@{quote(version, safe=':')}" * bool(version)
