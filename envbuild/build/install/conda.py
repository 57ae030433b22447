"""Install conda packages in a staging folder, with their paths set for another prefix."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from envbuild.build.install.inside.stacks import clear_executable_stacks
from envbuild.core.errors import EnvbuildError
from envbuild.core.platform import PLATFORM
from envbuild.core.processes import run_program
from envbuild.lock.model import CondaPackage


def _record_name(package: CondaPackage) -> str:
    return package.file.removesuffix(".conda").removesuffix(".tar.bz2")


def _pretend_installed(python: CondaPackage, stage: Path) -> Path:
    """Without Python's record, a noarch package would land in the prefix's root."""
    (stage / "conda-meta").mkdir(parents=True)
    (stage / "conda-meta/history").touch()
    record = stage / "conda-meta" / f"{_record_name(python)}.json"
    build = _record_name(python).rpartition("-")[2]
    fields = {"name": "python", "version": python.version, "build": build, "build_number": 0}
    record.write_text(json.dumps(fields | {"subdir": PLATFORM.name, "files": []}))
    return record


def _make_repeatable(package: CondaPackage, stage: Path) -> None:
    """A record names the cache's folders; the image's should name the channel."""
    path = stage / "conda-meta" / f"{_record_name(package)}.json"
    record = json.loads(path.read_bytes())
    for field in ("extracted_package_dir", "package_tarball_full_path", "link", "paths_data"):
        record.pop(field, None)
    record["channel"] = package.channel
    record["url"] = f"{package.channel}/{package.subdir}/{package.file}"
    path.unlink()
    path.write_text(json.dumps(record, sort_keys=True))


def install_conda(
    packages: Sequence[CondaPackage],
    paths: Mapping[str, Path],
    micromamba: Path,
    scratch: Path,
    prefix: str,
    python: CondaPackage | None = None,
) -> Path:
    """Fill `scratch/stage`, and `scratch/licenses` with the packages' notices. Gives the stage.

    Staged files are hard links to the unpacked packages: replace one rather than edit it.
    """
    stage = scratch / "stage"
    stand_in = _pretend_installed(python, stage) if python and python not in packages else None
    # Relative names, because micromamba reads a path with a space or a # as a broken URL.
    (scratch / "files").mkdir()
    for package in packages:
        (scratch / "files" / package.file).symlink_to(paths[package.sha256])
    listed = (f"./files/{package.file}#sha256:{package.sha256}" for package in packages)
    (scratch / "explicit.txt").write_text("\n".join(["@EXPLICIT", *listed]))
    result = run_program(
        [
            *(micromamba, "install" if stand_in else "create", "--yes", "--no-rc", "--offline"),
            # Link scripts would run on this host, and write its paths into the image.
            *("--no-pyc", "--skip-run-link-scripts", "--root-prefix", scratch / "root"),
            *("--prefix", stage, "--relocate-prefix", prefix, "--file", "explicit.txt"),
        ],
        cwd=scratch,
        env={"HOME": str(scratch)},
        merged=True,
    )
    if result.returncode:
        said = "\n  ".join(result.stdout.strip().splitlines()[-6:])
        fix = "Check the disk's free space, and the cache with `envbuild cache verify`."
        raise EnvbuildError(f"micromamba could not unpack the packages:\n  {said}", fix)
    if stand_in:
        stand_in.unlink()
    clear_executable_stacks(stage)
    (stage / "conda-meta/history").write_text("")
    (scratch / "licenses").mkdir()
    for package in packages:
        unpacked = json.loads((stage / "conda-meta" / f"{_record_name(package)}.json").read_bytes())
        notices = Path(unpacked["extracted_package_dir"], "info/licenses")
        if notices.is_dir():
            shutil.move(notices, scratch / "licenses" / package.name)
        _make_repeatable(package, stage)
    return stage
