"""The environment's packages as a CycloneDX bill of materials, with no time and no host in it."""

import json
import uuid
import zipfile
from collections.abc import Iterable, Iterator, Mapping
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


def sbom(environment: Environment, debian: Iterable[DebianPackage] | None = None) -> bytes:
    """`debian` is for an output that holds less of Debian than the lock's base and `apt`."""
    lock = environment.lock
    system = (*lock.base, *lock.apt) if debian is None else debian
    components = sorted(
        (*_components(environment), *(_debian(package, lock.debian_suite) for package in system)),
        key=lambda component: component["purl"],
    )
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
    if not (slim := environment.slim):
        return
    lock, original = environment.lock, slim.original
    pairs = zip((*lock.conda, *lock.wheels), (*original.conda, *original.wheels), strict=True)
    published = {new.sha256: old for new, old in pairs if new.sha256 != old.sha256}
    for component in components:
        if old := published.get(component.get("hashes", [{}])[0].get("content")):
            component["pedigree"] = {
                "ancestors": [_component(old, component["purl"], None)],
                "notes": f"Device code for GPUs other than {slim.architectures} was removed.",
            }


def _components(environment: Environment) -> Iterator[Component]:
    lock = environment.lock
    sources = {canonicalize_name(source.name): source for source in lock.sources}
    carried = {one.sha256: one for piece in environment.compilers for one in piece.packages}
    for package in ({one.sha256: one for one in lock.conda} | carried).values():
        if isinstance(package, DebianPackage):
            yield _debian(package, lock.debian_suite)
        elif isinstance(package, CondaPackage):
            yield _conda(package)
    yield from map(_asset, lock.assets)
    yield from (_wheel(wheel, environment.path(wheel)) for wheel in lock.wheels)
    for wheel in environment.built:
        yield _built(wheel, environment.path(wheel), sources.get(canonicalize_name(wheel.name)))


def _conda(package: CondaPackage) -> Component:
    kind = "conda" if package.file.endswith(".conda") else "tar.bz2"
    build = package.file.removesuffix(f".{kind}").rpartition("-")[2]
    place = {"build": build, "channel": package.channel, "subdir": package.subdir, "type": kind}
    return _component(package, _purl(f"conda/{package.name}", package, place), package.license)


def _wheel(wheel: IndexFile, path: Path) -> Component:
    purl = _purl(f"pypi/{canonicalize_name(wheel.name)}", wheel, {"file_name": wheel.file})
    return _component(wheel, purl, _wheel_licence(path), {"index": wheel.index})


def _built(wheel: File, path: Path, source: Source | None) -> Component:
    # Only an sdist comes from PyPI. Any other name may belong to a stranger's package there.
    kind = "pypi" if source and source.sdist else "generic"
    purl = _purl(f"{kind}/{canonicalize_name(wheel.name)}", wheel, {"file_name": wheel.file})
    return _component(wheel, purl, _wheel_licence(path), {"built": "true"})


def _asset(asset: Asset) -> Component:
    hashes = {file.path: [{"alg": "SHA-256", "content": file.sha256}] for file in asset.files}
    licence = asset.license or asset.card_license
    version = asset.commit or key_of(hashes)[:12]
    name = f"huggingface/{asset.name}" if asset.commit else f"generic/{asset.name.split('/')[-1]}"
    return {
        "type": "data" if asset.kind in ("url", "path") else "machine-learning-model",
        "name": asset.name,
        "version": version,
        "purl": f"pkg:{quote(name)}@{version}",
        **({"licenses": [{"license": {"name": licence}}]} if licence else {}),
        "components": [{"type": "file", "name": path, "hashes": hashes[path]} for path in hashes],
    }


def _debian(package: DebianPackage, suite: str) -> Component:
    architecture = package.file.removesuffix(".deb").rpartition("_")[2]
    place = {"arch": architecture, "distro": suite}
    # Debian's security notices name the source package, which is the pool's folder.
    if (source := package.folder.rpartition("/")[2]) != package.name:
        place["upstream"] = source
    return _component(package, _purl(f"deb/debian/{package.name}", package, place), None)


def _purl(name: str, file: File, qualifiers: Mapping[str, str]) -> str:
    query = "&".join(f"{key}={quote(value, ':')}" for key, value in sorted(qualifiers.items()))
    return f"pkg:{quote(name)}@{quote(file.version, ':')}?{query}"


def _component(
    file: File, purl: str, licence: str | None, properties: Mapping[str, str] | None = None
) -> Component:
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
