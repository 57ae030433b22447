"""Finish the environment that install.sh has staged, before it is moved to its prefix.

Run as `python -m inside WORK PREFIX RECORDS CORES COMPILE INFLATER`, in the bundle's folder.
WORK/env holds the conda packages, already patched for PREFIX; WORK/pkgs holds them unpacked.
INFLATER is the wheel of isal, or empty.
"""

from __future__ import annotations

import compileall
import json
import shlex
import shutil
import sys
import warnings
from functools import partial
from pathlib import Path

from envbuild.build.install.inside.added import added_to, packages_in
from envbuild.build.install.inside.stacks import clear_executable_stacks

from .inventory import INVENTORY, inventory_of
from .libraries import supply_libraries
from .programs import install_programs
from .sentinel_files import SENTINEL_LIST, sentinel_list_text
from .wheels import PYTHON, install_wheels, unpack_inflater
from .workers import run_all


def compile_source(staged: Path, prefix: Path, source: Path) -> None:
    """Write a source file's bytecode, which names the file by its final path."""
    # Packages ship templates and Python 2 files under this suffix, so a failure is no error.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        final_folder = prefix / source.parent.relative_to(staged)
        compileall.compile_file(str(source), ddir=str(final_folder), quiet=2)


def keep_licences(unpacked: Path, licences: Path) -> None:
    """Copy each conda package's licences, which lie outside the files that it installs."""
    for package in unpacked.iterdir():
        info = package / "info"
        for notice in [*info.glob("LICEN[CS]E*"), *info.glob("licenses/**/*")]:
            if notice.is_file():
                base = info if notice.parent == info else info / "licenses"
                copy(notice, licences / package.name / notice.relative_to(base))


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def write_activate(staged: Path, prefix: Path) -> None:
    """Write bin/activate for this prefix, in place of any that a package brought."""
    text = Path("tools/activate").read_text("utf-8")
    target = staged / "bin/activate"
    if target.is_symlink() or target.exists():
        target.unlink()
    target.write_text(text.replace("@PREFIX@", shlex.quote(str(prefix)), 1), "utf-8")


def write_inventory(staged: Path, records: Path, prefix: Path) -> None:
    """Write the records that show later whether the environment was moved or damaged."""
    (records / "prefix").write_text(f"{prefix}\n", "utf-8")
    inventory = inventory_of(staged)
    sentinel_list = records / SENTINEL_LIST
    sentinel_list.write_text(sentinel_list_text(staged, inventory), "utf-8")
    inventory[str(sentinel_list.relative_to(staged))] = sentinel_list.stat().st_size
    (records / INVENTORY).write_text(json.dumps(inventory, sort_keys=True))


def check_added_packages(staged: Path, prefix: Path) -> list[str]:
    """Return a warning if --replace would lose packages that the user added.

    The earlier environment is still at the prefix at this point.
    """
    new = set(packages_in(staged).values())
    lost = [package.requirement for package in added_to(prefix) if package not in new]
    if not lost:
        return []
    notice = (
        "you added packages to the earlier environment, and the new one lacks them. "
        f"Put them in the recipe, or install them again:\n  pip install {' '.join(lost)}"
    )
    return [notice]


def install_assets(members_by_place: dict[str, str], staged: Path) -> None:
    """Copy the assets into the environment, read-only.

    Projects link to these files, and a `torch.save` to the same name must not change them.
    """
    for place, member in members_by_place.items():
        target = staged / place
        copy(Path(member), target)
        target.chmod(target.stat().st_mode & 0o444)


def main() -> None:
    """Run each step, and leave the warnings in WORK/warnings for install.sh to print."""
    work, prefix, records_folder = map(Path, sys.argv[1:4])
    cores = int(sys.argv[4])
    compiling = sys.argv[5] == "yes"
    inflater_wheel = sys.argv[6]
    staged = work / "env"
    records = staged / records_folder
    manifest = json.loads(Path("manifest.json").read_bytes())

    keep_licences(work / "pkgs", records / "licenses")
    # Once no file has a second link there, a library is edited where it lies, with no copy.
    shutil.rmtree(work / "pkgs", ignore_errors=True)
    inflater = unpack_inflater(inflater_wheel, work / "inflater")
    wheels = [Path(wheel) for wheel in manifest["wheels"]]
    notices = install_wheels(wheels, work, prefix, cores, inflater)
    notices += supply_libraries(manifest["system"], work, records, cores)
    notices += check_added_packages(staged, prefix)
    clear_executable_stacks(staged)
    debs, programs = manifest["program_packages"], manifest["programs"]
    install_programs(debs, programs, records, prefix / records_folder, cores)
    if compiling:
        sources = sorted((staged / "lib" / PYTHON).rglob("*.py"))
        run_all(partial(compile_source, staged, prefix), sources, cores, batch=64)
    install_assets(manifest["assets"], staged)
    write_activate(staged, prefix)
    for name in [*manifest["probe"], "lock.json", "sbom.cdx.json", "manifest.json", "SHA256SUMS"]:
        copy(Path(name), records / name)
    write_inventory(staged, records, prefix)
    (work / "warnings").write_text("".join(f"warning: {notice}\n" for notice in notices), "utf-8")


if __name__ == "__main__":
    main()
