"""python -m inside WORK PREFIX RECORDS CORES COMPILE INFLATER, in the bundle's folder.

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
from .sentinel_files import LANDMARKS, landmarks_text
from .wheels import PYTHON, install_wheels, unpack_inflater
from .workers import run_all


def compile_source(staged: Path, prefix: Path, source: Path) -> None:
    # Packages ship templates and Python 2 files under this suffix, so a failure is no error.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        final_folder = prefix / source.parent.relative_to(staged)
        compileall.compile_file(str(source), ddir=str(final_folder), quiet=2)


def keep_licences(unpacked: Path, licences: Path) -> None:
    """A conda package keeps its notices outside the files that it installs."""
    for package in unpacked.iterdir():
        info = package / "info"
        for notice in [*info.glob("LICEN[CS]E*"), *info.glob("licenses/**/*")]:
            if notice.is_file():
                inner = info if notice.parent == info else info / "licenses"
                copy(notice, licences / package.name / notice.relative_to(inner))


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def write_activate(staged: Path, prefix: Path) -> None:
    text = Path("tools/activate").read_text("utf-8")
    target = staged / "bin/activate"
    if target.is_symlink() or target.exists():
        target.unlink()
    target.write_text(text.replace("@PREFIX@", shlex.quote(str(prefix)), 1), "utf-8")


def write_inventory(staged: Path, records: Path, prefix: Path) -> None:
    """What shows later that the environment was moved or damaged."""
    (records / "prefix").write_text(f"{prefix}\n", "utf-8")
    inventory = inventory_of(staged)
    (records / LANDMARKS).write_text(landmarks_text(staged, inventory), "utf-8")
    inventory[str((records / LANDMARKS).relative_to(staged))] = (records / LANDMARKS).stat().st_size
    (records / INVENTORY).write_text(json.dumps(inventory, sort_keys=True))


def left_behind(staged: Path, prefix: Path) -> list[str]:
    """With --replace, the earlier environment is still at the prefix."""
    new = set(packages_in(staged).values())
    lost = [package.requirement for package in added_to(prefix) if package not in new]
    notice = (
        "you added packages to the earlier environment, and the new one lacks them. "
        f"Put them in the recipe, or install them again:\n  pip install {' '.join(lost)}"
    )
    return [notice] if lost else []


def main() -> None:
    work, prefix, records_folder = map(Path, sys.argv[1:4])
    cores, compiling = int(sys.argv[4]), sys.argv[5] == "yes"
    staged = work / "env"
    records = staged / records_folder
    manifest = json.loads(Path("manifest.json").read_bytes())

    keep_licences(work / "pkgs", records / "licenses")
    # Once no file has a second link there, a library is edited where it lies, with no copy.
    shutil.rmtree(work / "pkgs", ignore_errors=True)
    inflater = unpack_inflater(sys.argv[6], work / "inflater")
    notices = install_wheels(list(map(Path, manifest["wheels"])), work, prefix, cores, inflater)
    notices += supply_libraries(manifest["system"], work, records, cores)
    notices += left_behind(staged, prefix)
    clear_executable_stacks(staged)
    debs, programs = manifest["program_packages"], manifest["programs"]
    install_programs(debs, programs, records, prefix / records_folder, cores)
    if compiling:
        sources = sorted((staged / "lib" / PYTHON).rglob("*.py"))
        run_all(partial(compile_source, staged, prefix), sources, cores, batch=64)
    for place, member in manifest["assets"].items():
        copy(Path(member), staged / place)
        # Projects link to these, and a `torch.save` to the same name must not change them.
        (staged / place).chmod((staged / place).stat().st_mode & 0o444)
    write_activate(staged, prefix)
    for name in [*manifest["probe"], "lock.json", "sbom.cdx.json", "manifest.json", "SHA256SUMS"]:
        copy(Path(name), records / name)
    write_inventory(staged, records, prefix)
    (work / "warnings").write_text("".join(f"warning: {notice}\n" for notice in notices), "utf-8")


if __name__ == "__main__":
    main()
