"""The environment's packages as a CycloneDX bill of materials, with no time and no host in it."""

import json
import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from packaging.utils import canonicalize_name

import envbuild
from envbuild.build.install.environment import Environment
from envbuild.core.files import key_of
from envbuild.lock.model import Asset, CondaPackage, DebianPackage, File, IndexFile, Lock, Source
from envbuild.ship.image.package_facts import conda_facts, debian_facts, wheel_fields, wheel_needs
from envbuild.ship.image.scanner_names import cpe_of

Component = dict[str, Any]

# The reference of the environment itself.
_TOP = "environment"
# Some wheels paste a whole licence into the field that should name it.
_LONGEST_LICENCE_NAME = 100


def sbom(environment: Environment) -> bytes:
    """Return the bill of materials as JSON. The same environment always gives the same bytes."""
    graph = _Graph(environment)
    components = [graph.components[reference] for reference in sorted(graph.components)]
    _mark_slimmed(components, environment)
    tool = {"type": "application", "name": "envbuild", "version": envbuild.__version__}
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_OID, key_of(environment.name, components)).urn,
        "version": 1,
        "metadata": {
            "component": {"bom-ref": _TOP, "type": "container", "name": environment.name},
            "tools": {"components": [tool]},
        },
        "components": components,
        "dependencies": graph.dependencies(_TOP),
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
        if "hashes" not in component:  # it is no package's file
            continue
        original = originals.get(component["hashes"][0]["content"])
        if original:
            component["pedigree"] = {
                "ancestors": [_library(original, component["purl"], None)],
                "notes": f"Device code for GPUs other than {slim.architectures} was removed.",
            }


class _Graph:
    """This collects the components, and what each needs. Both go by a component's `bom-ref`."""

    def __init__(self, environment: Environment) -> None:
        self.components: dict[str, Component] = {}
        self.needs: dict[str, set[str]] = {}
        self._environment = environment
        # The component that provides each Python distribution.
        self._distributions: dict[str, str] = {}

        lock = environment.lock
        compilers = [package for piece in environment.compilers for package in piece.packages]
        self._add_conda([one for one in (*compilers, *lock.conda) if isinstance(one, CondaPackage)])
        self._add_wheels()
        self._add_debian([one for one in compilers if isinstance(one, DebianPackage)])
        system = self._add_debian([*lock.base, *lock.apt])
        if release := _debian_release(lock):
            self.needs[self._add(release)] = set(system)
        for asset in lock.assets:
            self._add(_asset_component(asset))

    def _add(self, component: Component) -> str:
        """Add a component, and return its reference."""
        reference: str = component.get("purl") or f"{component['name']}@{component['version']}"
        self.components[reference] = {"bom-ref": reference, **component}
        return reference

    def _link(self, reference: str, names: Iterable[str], references: Mapping[str, str]) -> None:
        """Record that a component needs those of the `names` that are installed."""
        found = {references[name] for name in names if name in references}
        self.needs.setdefault(reference, set()).update(found - {reference})

    def _add_conda(self, packages: Sequence[CondaPackage]) -> None:
        """Add conda's packages. A Python package also appears under its name on PyPI."""
        added = [(package, self._add(_conda_component(package))) for package in packages]
        references = {package.name: reference for package, reference in added}
        for package, reference in added:
            facts = conda_facts(self._environment.path(package))
            self._link(reference, facts.needs, references)
            for name, version in facts.distributions.items():
                self._distributions[name] = reference
                self.needs[reference].add(self._add(_distribution_component(name, version)))

    def _add_wheels(self) -> None:
        environment, lock = self._environment, self._environment.lock
        added: list[tuple[File, str]] = []
        for wheel in lock.wheels:
            added.append((wheel, self._add(_wheel_component(wheel, environment.path(wheel)))))
        sources = {canonicalize_name(source.name): source for source in lock.sources}
        for built in environment.built:
            source = sources.get(canonicalize_name(built.name))
            component = _built_component(built, environment.path(built), source)
            added.append((built, self._add(component)))

        for file, reference in added:
            self._distributions[canonicalize_name(file.name)] = reference
        for file, reference in added:
            needs = wheel_needs(environment.path(file), lock.python, lock.platform)
            self._link(reference, needs, self._distributions)

    def _add_debian(self, packages: Sequence[DebianPackage]) -> list[str]:
        """Add Debian's packages, and return their references."""
        suite = self._environment.lock.debian_suite
        own = {package.name: self._add(_debian_component(package, suite)) for package in packages}
        facts = {one.name: debian_facts(self._environment.path(one)) for one in packages}
        references = dict(own)
        for name in own:
            for virtual_name in facts[name].provides:
                references.setdefault(virtual_name, own[name])
        for name in own:
            needs = []
            for alternatives in facts[name].needs:
                needs += [choice for choice in alternatives if choice in references][:1]
            self._link(own[name], needs, references)
        return list(own.values())

    def dependencies(self, top: str) -> list[dict[str, object]]:
        """List the edges. `top`, the environment, needs whatever is not reached through another."""
        needed = {reference for needs in self.needs.values() for reference in needs}
        roots: set[str] = set()
        reached: set[str] = set()
        # What nothing needs comes first. Anything left after that lies on a cycle, or below one.
        for start in sorted(
            self.components, key=lambda reference: (reference in needed, reference)
        ):
            if start in reached:
                continue
            roots.add(start)
            waiting = [start]
            while waiting:
                reference = waiting.pop()
                if reference not in reached:
                    reached.add(reference)
                    waiting += self.needs.get(reference, ())
        edges = {top: roots}
        edges |= {reference: self.needs.get(reference, set()) for reference in sorted(reached)}
        return [{"ref": ref, "dependsOn": sorted(needs)} for ref, needs in edges.items()]


def _debian_release(lock: Lock) -> Component | None:
    """Describe the base system, by which a scanner chooses the advisories for its packages."""
    for package in lock.base:
        if package.name == "base-files" and not lock.base_image:  # its version is as 12.4+deb12u5
            release = re.split(r"\D", package.version)[0]
            return {"type": "operating-system", "name": "debian", "version": release}
    return None


def _distribution_component(name: str, version: str) -> Component:
    """Describe a Python distribution inside a conda package, as PyPI's advisories name it."""
    purl = f"pkg:pypi/{quote(name)}@{quote(version, ':')}"
    return {"type": "library", "name": name, "version": version, "purl": purl}


def _conda_component(package: CondaPackage) -> Component:
    kind = "conda" if package.file.endswith(".conda") else "tar.bz2"
    qualifiers = {
        "build": package.file.removesuffix(f".{kind}").rpartition("-")[2],
        "channel": package.channel,
        "subdir": package.subdir,
        "type": kind,
    }
    purl = _purl(f"conda/{package.name}", package, qualifiers)
    component = _library(package, purl, package.license)
    if cpe := cpe_of(package.name, package.version):
        component["cpe"] = cpe
    return component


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
    metadata = wheel_fields(path)
    stated = (metadata["License-Expression"] or metadata["License"] or "").strip()
    if stated not in ("", "UNKNOWN") and "\n" not in stated and len(stated) < _LONGEST_LICENCE_NAME:
        return stated
    classifiers = metadata.get_all("Classifier", [])
    licences = [text.rpartition(" :: ")[2] for text in classifiers if text.startswith("License ::")]
    return ", ".join(licences) or None
