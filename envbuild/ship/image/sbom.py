"""The environment's packages as a CycloneDX bill of materials, with no time and no host in it."""

import json
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from email.parser import HeaderParser
from pathlib import Path
from typing import Any
from urllib.parse import quote

from packaging.utils import canonicalize_name

import envbuild
from envbuild.build.install.environment import Environment
from envbuild.core.files import key_of
from envbuild.lock.model import Asset, CondaPackage, DebianPackage, File, IndexFile, Source

Component = dict[str, Any]

# Some wheels paste a whole licence into the field that should name it.
_LONGEST_LICENCE_NAME = 100


def sbom(environment: Environment) -> bytes:
    """Return the bill of materials as JSON. The same environment always gives the same bytes."""
    components = sorted(_components(environment), key=lambda component: component["purl"])
    _mark_slimmed(components, environment)
    tool = {"type": "application", "name": "envbuild", "version": envbuild.__version__}
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_OID, key_of(environment.name, components)).urn,
        "version": 1,
        "metadata": {
            "component": {"type": "container", "name": environment.name},
            "tools": {"components": [tool]},
        },
        "components": components,
    }
    return json.dumps(document, indent=1).encode() + b"\n"


def _mark_slimmed(components: list[Component], environment: Environment) -> None:
    """Record, for each package that `--slim` changed, the published file that it came from."""
    slim = environment.slim
    if not slim:
        return
    current_files = (*environment.lock.conda, *environment.lock.wheels)
    published_files = (*slim.original.conda, *slim.original.wheels)
    originals = {}
    for current, published in zip(current_files, published_files, strict=True):
        if current.sha256 != published.sha256:
            originals[current.sha256] = published
    for component in components:
        if "hashes" not in component:  # an asset
            continue
        original = originals.get(component["hashes"][0]["content"])
        if original:
            component["pedigree"] = {
                "ancestors": [_library(original, component["purl"], None)],
                "notes": f"Device code for GPUs other than {slim.architectures} was removed.",
            }


def _components(environment: Environment) -> Iterator[Component]:
    """Yield a component for each package and asset, the compilers' packages included."""
    lock = environment.lock
    packages: dict[str, File] = {package.sha256: package for package in lock.conda}
    for piece in environment.compilers:
        packages.update({package.sha256: package for package in piece.packages})
    for package in packages.values():
        if isinstance(package, DebianPackage):
            yield _debian_component(package, lock.debian_suite)
        elif isinstance(package, CondaPackage):
            yield _conda_component(package)
    for asset in lock.assets:
        yield _asset_component(asset)
    for wheel in lock.wheels:
        yield _wheel_component(wheel, environment.path(wheel))
    sources = {canonicalize_name(source.name): source for source in lock.sources}
    for built in environment.built:
        source = sources.get(canonicalize_name(built.name))
        yield _built_component(built, environment.path(built), source)
    for package in (*lock.base, *lock.apt):
        yield _debian_component(package, lock.debian_suite)


def _conda_component(package: CondaPackage) -> Component:
    kind = "conda" if package.file.endswith(".conda") else "tar.bz2"
    qualifiers = {
        "build": package.file.removesuffix(f".{kind}").rpartition("-")[2],
        "channel": package.channel,
        "subdir": package.subdir,
        "type": kind,
    }
    return _library(package, _purl(f"conda/{package.name}", package, qualifiers), package.license)


def _wheel_component(wheel: IndexFile, path: Path) -> Component:
    purl = _purl(f"pypi/{canonicalize_name(wheel.name)}", wheel, {"file_name": wheel.file})
    return _library(wheel, purl, _wheel_licence(path), {"index": wheel.index})


def _built_component(wheel: File, path: Path, source: Source | None) -> Component:
    # Only an sdist comes from PyPI. Any other name may belong to a stranger's package there.
    kind = "pypi" if source and source.sdist else "generic"
    purl = _purl(f"{kind}/{canonicalize_name(wheel.name)}", wheel, {"file_name": wheel.file})
    return _library(wheel, purl, _wheel_licence(path), {"built": "true"})


def _asset_component(asset: Asset) -> Component:
    """Describe a model or a data set. If it has no commit, its files' hashes give its version."""
    hashes = {file.path: [{"alg": "SHA-256", "content": file.sha256}] for file in asset.files}
    if asset.commit:
        purl_name = f"huggingface/{asset.name}"
        version = asset.commit
    else:
        purl_name = f"generic/{asset.name.split('/')[-1]}"
        version = key_of(hashes)[:12]
    component: Component = {
        "type": "data" if asset.kind in ("url", "path") else "machine-learning-model",
        "name": asset.name,
        "version": version,
        "purl": f"pkg:{quote(purl_name)}@{version}",
    }
    licence = asset.license or asset.card_license
    if licence:
        component["licenses"] = [{"license": {"name": licence}}]
    component["components"] = [
        {"type": "file", "name": path, "hashes": hashes[path]} for path in hashes
    ]
    return component


def _debian_component(package: DebianPackage, suite: str) -> Component:
    architecture = package.file.removesuffix(".deb").rpartition("_")[2]
    qualifiers = {"arch": architecture, "distro": suite}
    # Debian's security notices name the source package, which is the pool's folder.
    source_name = package.folder.rpartition("/")[2]
    if source_name != package.name:
        qualifiers["upstream"] = source_name
    return _library(package, _purl(f"deb/debian/{package.name}", package, qualifiers), None)


def _purl(name: str, file: File, qualifiers: Mapping[str, str]) -> str:
    """Return a package URL, by which vulnerability scanners know a package."""
    query = "&".join(f"{key}={quote(value, ':')}" for key, value in sorted(qualifiers.items()))
    return f"pkg:{quote(name)}@{quote(file.version, ':')}?{query}"


def _library(
    file: File, purl: str, licence: str | None, properties: Mapping[str, str] | None = None
) -> Component:
    """Return the component for one package file."""
    component: Component = {
        "type": "library",
        "name": file.name,
        "version": file.version,
        "purl": purl,
        "hashes": [{"alg": "SHA-256", "content": file.sha256}],
    }
    if licence:
        component["licenses"] = [{"license": {"name": licence}}]
    if properties:
        component["properties"] = [
            {"name": f"envbuild:{name}", "value": value} for name, value in properties.items()
        ]
    return component


def _wheel_licence(path: Path) -> str | None:
    """Return the licence that a wheel's metadata names, or else those of its classifiers."""
    with zipfile.ZipFile(path) as wheel:
        names = [
            name
            for name in wheel.namelist()
            if name.endswith(".dist-info/METADATA") and name.count("/") == 1
        ]
        text = wheel.read(names[0]).decode(errors="replace") if names else ""
    metadata = HeaderParser().parsestr(text)
    stated = (metadata["License-Expression"] or metadata["License"] or "").strip()
    if stated not in ("", "UNKNOWN") and "\n" not in stated and len(stated) < _LONGEST_LICENCE_NAME:
        return stated
    classifiers = metadata.get_all("Classifier", [])
    licences = [text.rpartition(" :: ")[2] for text in classifiers if text.startswith("License ::")]
    return ", ".join(licences) or None
