"""Check every file of a bundle against its list, without unpacking or running anything."""

import hashlib
from pathlib import Path, PurePosixPath

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.files import CHUNK, sha256_of
from envbuild.core.report import Finding, Record
from envbuild.ship.bundle.manifest import (
    CHANGED,
    COPY_AGAIN,
    SUMS,
    Kind,
    identity_of,
)
from envbuild.ship.bundle.reading import Bundle, BundleFolder, BundleTar, open_bundle, volumes_at
from envbuild.ship.bundle.signature import SIGNATURE, check_signature
from envbuild.ship.bundle.volumes import listed_volumes, whole_of
from envbuild.store.signatures import signers_file


class Verification(Record):
    """The result of `envbuild verify`, and its JSON output.

    `identity` is the sha256 of SHA256SUMS, the same for a bundle's tar, volumes and folder.
    """

    name: str
    kind: Kind
    identity: str
    base: str | None
    files: int
    size: int
    findings: tuple[Finding, ...]
    # The name that ENVBUILD_SIGNERS gives the key which signed the bundle.
    signer: str | None = None

    @property
    def failed(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)


def verify_bundle(path: Path, base: Path | None = None) -> Verification:
    """Check a bundle's files and signature and, for a delta, that it applies to `base`.

    A damaged file is a finding. Damage that hides which files there are raises an error.
    """
    _check_volumes(path)
    with open_bundle(path) as bundle:
        findings, size = _check_files(bundle, bundle.sums)
        signer, signature_findings = check_signature(bundle)
        findings += signature_findings
        findings += _find_unlisted_files(bundle)
        if base:
            findings += _check_base(bundle, base)
        return Verification(
            name=bundle.manifest.name,
            kind=bundle.manifest.kind,
            identity=identity_of(bundle.sums),
            base=bundle.manifest.base,
            files=len(bundle.sums),
            size=size,
            findings=tuple(findings),
            signer=signer,
        )


def require_allowed_signer(path: Path) -> None:
    """With ENVBUILD_SIGNERS set, check the signature and every file before any of them runs."""
    if signers_file() is None:
        return
    for finding in verify_bundle(path).findings:
        if finding.severity == "error":
            where = Location(f"{path}: {finding.file}" if finding.file else str(path))
            raise EnvbuildError(finding.cause, finding.fix, where)


def _error(code: str, file: str, cause: str, fix: str = COPY_AGAIN) -> Finding:
    return Finding(code=code, severity="error", cause=cause, fix=fix, file=file)


def _check_volumes(path: Path) -> None:
    """Raise an error that names each damaged volume, so that only those need copying again."""
    volumes = volumes_at(path)
    if not volumes:
        return
    hashes = listed_volumes(whole_of(path))
    damaged = []
    for number, volume in enumerate(volumes, 1):
        if number in hashes and sha256_of(volume) != hashes[number]:
            damaged.append(volume.name)
    if damaged:
        cause = f"{', '.join(damaged)} {'is' if len(damaged) == 1 else 'are'} damaged"
        raise EnvbuildError(cause, COPY_AGAIN, Location(str(path.parent)))


def _check_files(bundle: Bundle, sums: dict[str, str]) -> tuple[list[Finding], int]:
    """Hash the files in `sums`, and return the findings and the number of bytes read."""
    findings = []
    size = 0
    for name, sha256 in sums.items():
        file = bundle.open(name)
        if file is None:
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


def _find_unlisted_files(bundle: Bundle) -> list[Finding]:
    """Report the files that SHA256SUMS does not list.

    People keep notes in an unpacked bundle, so there they count only if a signature is asked for.
    """
    code = "bundle-file-unlisted"
    cause = f"the file is not in {SUMS}"
    listed = {*bundle.sums, SUMS, SIGNATURE}
    if isinstance(bundle, BundleTar):
        return [_error(code, name, cause) for name in sorted(bundle.members.keys() - listed)]
    assert isinstance(bundle, BundleFolder)
    folders = {str(folder) for name in listed for folder in PurePosixPath(name).parents}
    is_strict = signers_file() is not None
    findings = []
    for folder in sorted(folders):
        if not (bundle.path / folder).is_dir():
            continue
        for path in sorted((bundle.path / folder).iterdir()):
            name = path.relative_to(bundle.path).as_posix()
            is_known = name in listed or (name in folders and path.is_dir())
            if is_strict and (path.is_symlink() or not is_known):
                uncovered = "the signature does not cover this file, folder or link"
                fix = "Move it out of the bundle's folder, or unpack the bundle anew."
                findings.append(_error(code, name, uncovered, fix))
            elif not is_known and not _is_litter(name):
                findings.append(Finding(code=code, severity="warning", cause=cause, file=name))
    return findings


def _is_litter(name: str) -> bool:
    """Return whether an unlisted path is a note, or something that using or copying leaves."""
    path = PurePosixPath(name)
    if path.name.startswith(".") or path.name in ("__pycache__", "Thumbs.db", "desktop.ini"):
        return True
    return "/" not in name and path.suffix not in (".py", ".pyc", ".so")


def _check_base(delta: Bundle, path: Path) -> list[Finding]:
    """Check that `path` is the delta's base, and that the files taken from it are intact."""
    if delta.manifest.kind != "delta":
        raise InputError("this is not a delta, so it has no base", "Drop --base.", delta.where)
    with open_bundle(path) as base:
        if identity_of(base.resulting_sums()) != delta.manifest.base:
            cause = f"this is the wrong base: the delta needs the bundle {delta.manifest.base}"
            fix = "Name that bundle, or make a delta from this one with --since."
            return [_error("bundle-wrong-base", str(path), cause, fix)]
        if base.manifest.kind == "delta":  # most of its files are in yet another bundle
            return []
        needed = {}
        for name, sha256 in delta.resulting_sums().items():
            if f"{CHANGED}/{name}" not in delta.sums:
                needed[name] = sha256
        findings, _ = _check_files(base, needed)
    return [finding.model_copy(update={"file": f"{path}/{finding.file}"}) for finding in findings]
