"""Finish the environment that install.sh has staged, before it is moved to its prefix.

It runs in the bundle, with the arguments WORK PREFIX RECORDS CORES COMPILE INFLATER STORE EARLIER.
WORK/env holds the conda packages, already patched for PREFIX; WORK/pkgs holds them unpacked.
INFLATER is the wheel of isal, or empty. For a site, STORE is its store of packages and EARLIER its
newest version, if it has one. The packages that STORE already has are links in WORK/pkgs.
"""

from __future__ import annotations

import compileall
import json
import shlex
import shutil
import sys
import warnings
from functools import partial
from operator import methodcaller
from pathlib import Path

from envbuild.build.install.inside.added import added_to, packages_in
from envbuild.build.install.inside.stacks import clear_executable_stacks

from .inventory import INVENTORY, inventory_of
from .libraries import supply_libraries
from .programs import install_programs
from .reuse import files_in, store_entries, unpacked_folder
from .sentinel_files import SENTINEL_LIST, sentinel_list_text
from .sharing import (
    clear_stacks_once,
    keep_in_store,
    link_if_equal,
    make_read_only,
    share_bytecode,
    share_equal_files,
)
from .wheels import PYTHON, install_wheels, unpack_inflater
from .workers import run_all

# This empty file among the records says that all bytecode is up to date.
_COMPILED = "compiled"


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
    if target.exists():  # it may be a link into a site's store
        target.unlink()
    shutil.copyfile(source, target)


def write_activate(staged: Path, prefix: Path) -> None:
    """Write bin/activate for this prefix, in place of any that a package brought."""
    text = Path("tools/activate").read_text("utf-8")
    target = staged / "bin/activate"
    if target.is_symlink() or target.exists():
        target.unlink()
    target.write_text(text.replace("@PREFIX@", shlex.quote(str(prefix)), 1), "utf-8")


def write_cluster_files(records: Path, prefix: Path) -> None:
    """Write the module file and the job script. A prefix has no character that needs quotes."""
    for name in ("module.lua", "job.sbatch"):
        text = Path("tools", name).read_text("utf-8")
        (records / name).write_text(text.replace("@PREFIX@", str(prefix), 1), "utf-8")


def store_conda_packages(files: list[str], work: Path, entries: dict[Path, Path]) -> bool:
    """Move the conda packages that this run has unpacked into the store. Say if there were any."""
    new = {}
    for file in map(Path, files):
        folder = unpacked_folder(work, file)
        if not folder.is_symlink():
            new[folder] = entries[file]
    clear_stacks_once(list(new), work / "env")
    for folder, entry in new.items():
        keep_in_store(folder, entry)
    return bool(new)


def compile_sources(staged: Path, prefix: Path, earlier: Path | None, cores: int) -> None:
    """Give each source file its bytecode, which is an earlier version's if that has it."""
    files = files_in(staged / "lib" / PYTHON)
    sources = sorted(file.path for file in files if file.name.endswith(".py"))
    if earlier:
        sources = share_bytecode(sources, staged, earlier)
    run_all(partial(compile_source, staged, prefix), list(map(Path, sources)), cores, batch=64)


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


def install_assets(members_by_place: dict[str, str], staged: Path, earlier: Path | None) -> None:
    """Copy the assets into the environment, read-only.

    Projects link to these files, and a `torch.save` to the same name must not change them.
    """
    for place, member in members_by_place.items():
        target = staged / place
        target.parent.mkdir(parents=True, exist_ok=True)
        if earlier and link_if_equal(member, str(earlier / place), str(target)):
            continue
        copy(Path(member), target)
        target.chmod(target.stat().st_mode & 0o444)


def main() -> None:
    """Run each step, and leave the warnings in WORK/warnings for install.sh to print."""
    work, prefix, records_folder = map(Path, sys.argv[1:4])
    cores = int(sys.argv[4])
    compiling = sys.argv[5] == "yes"
    inflater_wheel = sys.argv[6]
    entries = store_entries(Path(sys.argv[7]), PYTHON) if sys.argv[7] else {}
    earlier = Path(sys.argv[8]) if sys.argv[8] else None
    staged = work / "env"
    records = staged / records_folder
    records.mkdir(parents=True, exist_ok=True)
    manifest = json.loads(Path("manifest.json").read_bytes())

    keep_licences(work / "pkgs", records / "licenses")
    has_new_packages = not entries or store_conda_packages(manifest["conda"], work, entries)
    # Once no file has a second link there, a library is edited where it lies, with no copy.
    shutil.rmtree(work / "pkgs", ignore_errors=True)
    inflater = unpack_inflater(inflater_wheel, work / "inflater")
    wheels = [Path(wheel) for wheel in manifest["wheels"]]
    notices = install_wheels(wheels, work, prefix, cores, inflater, entries)
    notices += supply_libraries(manifest["system"], work, records, cores)
    notices += check_added_packages(staged, prefix)
    # Those of the stored packages are clear already.
    clear_executable_stacks(staged if has_new_packages else records)
    debs, programs = manifest["program_packages"], manifest["programs"]
    install_programs(debs, programs, records, prefix / records_folder, cores)
    if compiling:
        has_bytecode = earlier and (earlier / records_folder / _COMPILED).exists()
        compile_sources(staged, prefix, earlier if has_bytecode else None, cores)
        (records / _COMPILED).touch()
    install_assets(manifest["assets"], staged, earlier)
    write_activate(staged, prefix)
    write_cluster_files(records, prefix)
    for name in [*manifest["probe"], "lock.json", "sbom.cdx.json", "manifest.json", "SHA256SUMS"]:
        copy(Path(name), records / name)
    if earlier:
        share_equal_files(records, earlier / records_folder)
    inventory = partial(write_inventory, staged, records, prefix)
    if entries:  # both look at every file, which is much of the time that a next version takes
        run_all(methodcaller("__call__"), [inventory, partial(make_read_only, staged)], cores)
        make_read_only(records)
    else:
        inventory()
    (work / "warnings").write_text("".join(f"warning: {notice}\n" for notice in notices), "utf-8")


if __name__ == "__main__":
    main()
