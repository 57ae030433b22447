"""Install conda packages in a staging folder, with their paths set for another prefix."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from envbuild.build.install.inside.stacks import clear_executable_stacks
from envbuild.core.errors import EnvbuildError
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
        _make_record_repeatable(package, stage)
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
        (scratch / "files" / package.file).symlink_to(paths[package.sha256])
        lines.append(f"./files/{package.file}#sha256:{package.sha256}")
    (scratch / "explicit.txt").write_text("\n".join(lines))


def _make_record_repeatable(package: CondaPackage, stage: Path) -> None:
    """Rewrite a package's record to name its channel, and none of this machine's folders."""
    path = _record_path(package, stage)
    record = json.loads(path.read_bytes())
    for field in ("extracted_package_dir", "package_tarball_full_path", "link", "paths_data"):
        record.pop(field, None)
    record["channel"] = package.channel
    record["url"] = f"{package.channel}/{package.subdir}/{package.file}"
    path.unlink()
    path.write_text(json.dumps(record, sort_keys=True))
