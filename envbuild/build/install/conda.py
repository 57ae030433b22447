"""Install conda packages in a staging folder, with their paths set for another prefix."""

import hashlib
import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from envbuild.build.install.conda_archives import is_slow_to_unpack, open_bzip2
from envbuild.build.install.inside.stacks import clear_executable_stacks
from envbuild.core.errors import EnvbuildError, Location
from envbuild.core.files import CHUNK, sha256_of
from envbuild.core.processes import run_program
from envbuild.lock.model import CondaPackage


def install_conda(
    packages: Sequence[CondaPackage],
    paths: Mapping[str, Path],
    micromamba: Path,
    scratch: Path,
    prefix: str,
    python: CondaPackage | None = None,
) -> Path:
    """Fill and return `scratch/stage`, and put the packages' licences in `scratch/licenses`.

    `paths` has each package's file, by its hash. `python` is the environment's, which need not be
    among `packages`. Staged files are hard links to the unpacked packages: replace one rather than
    edit it.
    """
    stage = scratch / "stage"
    fake_record = None
    if python and python not in packages:
        fake_record = _pretend_installed(python, stage)
    _write_explicit_list(packages, paths, scratch)
    result = run_program(
        [
            *(micromamba, "install" if fake_record else "create", "--yes", "--no-rc", "--offline"),
            # Link scripts would run on this host, and write its paths into the image.
            *("--no-pyc", "--skip-run-link-scripts", "--root-prefix", scratch / "root"),
            *("--prefix", stage, "--relocate-prefix", prefix, "--file", "explicit.txt"),
        ],
        cwd=scratch,
        env={"HOME": str(scratch)},
        merged=True,
    )
    if result.returncode:
        last_lines = "\n  ".join(result.stdout.strip().splitlines()[-6:])
        fix = "Check the disk's free space, and the cache with `envbuild cache verify`."
        raise EnvbuildError(f"micromamba could not unpack the packages:\n  {last_lines}", fix)
    if fake_record:
        fake_record.unlink()

    clear_executable_stacks(stage)
    (stage / "conda-meta/history").write_text("")
    (scratch / "licenses").mkdir()
    for package in packages:
        record = json.loads(_record_path(package, stage).read_bytes())
        licences = Path(record["extracted_package_dir"], "info/licenses")
        if licences.is_dir():
            shutil.move(licences, scratch / "licenses" / package.name)
        _make_record_repeatable(package, paths[package.sha256], stage)
    return stage


def _record_path(package: CondaPackage, stage: Path) -> Path:
    """Return the file in which conda records an installed package."""
    name_version_build = package.file.removesuffix(".conda").removesuffix(".tar.bz2")
    return stage / "conda-meta" / f"{name_version_build}.json"


def _pretend_installed(python: CondaPackage, stage: Path) -> Path:
    """Write and return a record of Python. Without one, noarch packages land in the root."""
    (stage / "conda-meta").mkdir(parents=True)
    (stage / "conda-meta/history").touch()
    record = _record_path(python, stage)
    build = record.stem.rpartition("-")[2]
    fields = {"name": "python", "version": python.version, "build": build, "build_number": 0}
    record.write_text(json.dumps(fields | {"subdir": python.subdir, "files": []}))
    return record


def _write_explicit_list(
    packages: Sequence[CondaPackage], paths: Mapping[str, Path], scratch: Path
) -> None:
    """Write explicit.txt, which tells micromamba to install exactly these files."""
    # Relative names, because micromamba reads a path with a space or a # as a broken URL.
    (scratch / "files").mkdir()
    lines = ["@EXPLICIT"]
    for package in packages:
        file, sha256 = scratch / "files" / package.file, package.sha256
        if is_slow_to_unpack(package):
            sha256 = _write_plain_tar(package, paths[package.sha256], file)
        else:
            file.symlink_to(paths[package.sha256])
        lines.append(f"./files/{package.file}#sha256:{sha256}")
    (scratch / "explicit.txt").write_text("\n".join(lines))


def _write_plain_tar(package: CondaPackage, download: Path, target: Path) -> str:
    """Take a package out of its bzip2, and return the new hash. micromamba goes by the content."""
    if sha256_of(download) != package.sha256:
        cause = "the file no longer has its locked hash"
        fix = "Remove it with `envbuild cache verify`, and run again."
        raise EnvbuildError(cause, fix, Location(str(download)))
    with open_bzip2(download) as tar, target.open("wb") as file:
        shutil.copyfileobj(tar, file, CHUNK)
    return sha256_of(target)


def _make_record_repeatable(package: CondaPackage, download: Path, stage: Path) -> None:
    """Rewrite a package's record to name its channel, and none of this machine's folders."""
    path = _record_path(package, stage)
    record = json.loads(path.read_bytes())
    for field in ("extracted_package_dir", "package_tarball_full_path", "link", "paths_data"):
        record.pop(field, None)
    if is_slow_to_unpack(package):  # micromamba has described the plain tar
        with download.open("rb") as file:
            md5 = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
        record |= {"sha256": package.sha256, "md5": md5.hexdigest(), "size": package.size}
    record["channel"] = package.channel
    record["url"] = f"{package.channel}/{package.subdir}/{package.file}"
    path.unlink()
    path.write_text(json.dumps(record, sort_keys=True))
