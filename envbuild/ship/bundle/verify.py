"""Check every file of a bundle against its list, without unpacking or running anything."""

import hashlib
from pathlib import Path

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.files import CHUNK, sha256_of
from envbuild.core.report import Finding, Record
from envbuild.ship.bundle.manifest import CHANGED, COPY_AGAIN, SUMS, Kind, dump_sums
from envbuild.ship.bundle.reading import Bundle, BundleFolder, Tar, open_bundle, volumes_at
from envbuild.ship.bundle.volumes import listed_volumes, whole_of

_PACKAGE_FOLDERS = ("conda", "wheels")


class Verification(Record):
    """`identity` is the sha256 of SHA256SUMS, the same in every form of one bundle."""

    name: str
    kind: Kind
    identity: str
    base: str | None
    files: int
    size: int
    findings: tuple[Finding, ...]

    @property
    def failed(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)


def verify_bundle(path: Path, base: Path | None = None) -> Verification:
    """Damage to files is a finding; damage that hides which files there are is an error."""
    _check_volumes(path)
    with open_bundle(path) as bundle:
        findings, size = _check_files(bundle, bundle.sums)
        findings += _strangers(bundle)
        if base:
            findings += _check_base(bundle, base)
        return Verification(
            name=bundle.manifest.name,
            kind=bundle.manifest.kind,
            identity=_identity(bundle.sums),
            base=bundle.manifest.base,
            files=len(bundle.sums),
            size=size,
            findings=tuple(findings),
        )


def _identity(sums: dict[str, str]) -> str:
    return hashlib.sha256(dump_sums(sums)).hexdigest()


def _error(code: str, file: str, cause: str, fix: str = COPY_AGAIN) -> Finding:
    return Finding(code=code, severity="error", cause=cause, fix=fix, file=file)


def _check_volumes(path: Path) -> None:
    """Name the volume, so that only it needs another trip."""
    volumes = volumes_at(path)
    hashes = listed_volumes(whole_of(path)) if volumes else {}
    damaged = [
        volume.name
        for number, volume in enumerate(volumes, 1)
        if number in hashes and sha256_of(volume) != hashes[number]
    ]
    if damaged:
        cause = f"{', '.join(damaged)} {'is' if len(damaged) == 1 else 'are'} damaged"
        raise EnvbuildError(cause, COPY_AGAIN, Location(str(path.parent)))


def _check_files(bundle: Bundle, sums: dict[str, str]) -> tuple[list[Finding], int]:
    findings, size = [], 0
    for name, sha256 in sums.items():
        if (file := bundle.open(name)) is None:
            findings.append(_error("bundle-file-missing", name, "the file is missing"))
            continue
        digest = hashlib.sha256()
        with file:
            while chunk := file.read(CHUNK):
                digest.update(chunk)
                size += len(chunk)
        if digest.hexdigest() != sha256:
            findings.append(_error("bundle-file-damaged", name, "the file is damaged"))
    return findings, size


def _strangers(bundle: Bundle) -> list[Finding]:
    """People keep notes in an unpacked bundle, so there only the packages' folders are searched."""
    code, cause = "bundle-file-unlisted", f"the file is not in {SUMS}"
    if isinstance(bundle, Tar):
        unlisted = bundle.members.keys() - bundle.sums.keys() - {SUMS}
        return [_error(code, name, cause) for name in sorted(unlisted)]
    assert isinstance(bundle, BundleFolder)
    paths = (path for folder in _PACKAGE_FOLDERS for path in (bundle.path / folder).glob("*"))
    unlisted = {path.relative_to(bundle.path).as_posix() for path in paths} - bundle.sums.keys()
    return [
        Finding(code=code, severity="warning", cause=f"{cause}, and is not installed", file=name)
        for name in sorted(unlisted)
    ]


def _check_base(delta: Bundle, path: Path) -> list[Finding]:
    if delta.manifest.kind != "delta":
        raise InputError("this is not a delta, so it has no base", "Drop --base.", delta.where)
    with open_bundle(path) as base:
        if _identity(base.resulting_sums()) != delta.manifest.base:
            cause = f"this is the wrong base: the delta needs the bundle {delta.manifest.base}"
            fix = "Name that bundle, or make a delta from this one with --since."
            return [_error("bundle-wrong-base", str(path), cause, fix)]
        if base.manifest.kind == "delta":  # most of its files are in yet another bundle
            return []
        wanted = delta.resulting_sums().items()
        needed = {name: sha256 for name, sha256 in wanted if f"{CHANGED}/{name}" not in delta.sums}
        findings, _ = _check_files(base, needed)
    return [finding.model_copy(update={"file": f"{path}/{finding.file}"}) for finding in findings]
