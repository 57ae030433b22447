"""Start a site's next version from the packages that its store already has.

The new version has no Python yet, so install.sh runs this with an earlier one, in the bundle:

    reuse.py find WORK STORE PYTHON       before it unpacks the other packages
    reuse.py link WORK PREFIX EARLIER     after that, and before micromamba links what is left

micromamba could link every package, but takes four times as long over a file.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import stat
import sys
from collections import Counter
from pathlib import Path
from typing import Any, Iterator

# Beyond this, micromamba may rewrite a script's first line, so it gets every package.
_LONGEST_PREFIX = 90


def store_entries(store: Path, python: str) -> dict[Path, Path]:
    """Return the place in the store of each package of the bundle. `python` is like python3.9."""
    entries = {}
    for line in Path("SHA256SUMS").read_text("utf-8").splitlines():
        sha256, _, name = line.partition("  ")
        if name.startswith("conda/"):
            entries[Path(name)] = store / sha256
        elif name.startswith("wheels/"):
            entries[Path(name)] = store / f"{sha256}-{python}"
    return entries


def unpacked_folder(work: Path, package: Path) -> Path:
    """Return where micromamba looks for a conda package's files."""
    return work / "pkgs" / re.sub(r"\.(conda|tar\.bz2)$", "", package.name)


def files_in(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    """Yield each plain file under a folder, following no link."""
    waiting = [str(folder)]
    while waiting:
        for entry in list(os.scandir(waiting.pop())):
            if entry.is_dir(follow_symlinks=False):
                waiting.append(entry.path)
            elif entry.is_file(follow_symlinks=False):
                yield entry


def stamp_of(folder: Path) -> str:
    """Sum up a folder's files, so that the sums change with the content or the mode of any."""
    count = sizes = times = modes = 0
    for file in files_in(folder):
        status = file.stat()
        count += 1
        sizes += status.st_size
        times += int(status.st_mtime)
        modes += status.st_mode
    return f"{count} {sizes} {times} {modes}\n"


def find_stored(work: Path, store: Path, python: str) -> None:
    """Claim each package that the store has unchanged, and warn on stdout of the changed ones."""
    for package, entry in store_entries(store, python).items():
        try:
            is_intact = (entry / "stamp").read_text() == stamp_of(entry / "files")
        except OSError:
            continue
        if not is_intact:
            print(
                f"warning: files of {package.name} were changed in place, in each version that "
                "shares them; the new version gets the original files"
            )
            continue
        if package.suffix != ".whl":
            unpacked_folder(work, package).symlink_to(entry / "files")
        (work / "claims" / package.name).touch()


class _CondaPackage:
    """An unpacked conda package, as its `info` folder describes it."""

    def __init__(self, folder: Path, site_packages: str) -> None:
        self.folder = folder
        self.record = json.loads((folder / "info/repodata_record.json").read_bytes())
        self.paths = json.loads((folder / "info/paths.json").read_bytes())["paths"]
        self.places = {path["_path"] for path in self.paths}
        if self.record.get("noarch"):
            self.places = self._noarch_places(site_packages)
        self.folders = {place.rpartition("/")[0] for place in self.places}

    def _noarch_places(self, site_packages: str) -> set[str]:
        """Return where micromamba puts the files and scripts of a package for any Python."""
        places = set()
        for place in self.places:
            place = re.sub("^site-packages/", f"{site_packages}/", place)
            places.add(re.sub("^python-scripts/", "bin/", place))
        settings = self.folder / "info/link.json"
        if settings.exists():
            noarch = json.loads(settings.read_bytes()).get("noarch") or {}
            for entry_point in noarch.get("entry_points") or ():
                places.add(f"bin/{entry_point.partition('=')[0].strip()}")
        return places


def _contested_places(packages: list[_CondaPackage]) -> set[str]:
    """Return the paths whose content depends on the order of the packages."""
    owners: Counter[str] = Counter()
    folders = set()
    for package in packages:
        owners.update(package.places)
        for folder in package.folders:
            while folder and folder not in folders:
                folders.add(folder)
                folder = folder.rpartition("/")[0]
    return {place for place, count in owners.items() if count > 1 or place in folders}


def _with_prefix(content: bytes, path: dict[str, Any], prefix: bytes) -> bytes:
    """Put the prefix for a package's placeholder. A binary's strings must keep their places."""
    placeholder = path["prefix_placeholder"].encode()
    if path.get("file_mode") != "binary":
        return content.replace(placeholder, prefix)

    def padded(string: Any) -> bytes:
        return bytes(string[0].replace(placeholder, prefix).ljust(len(string[0]), b"\0"))

    return re.sub(re.escape(placeholder) + rb"[^\0]*", padded, content)


def _link_package(package: _CondaPackage, staged: Path, prefix: bytes) -> None:
    for folder in package.folders:
        os.makedirs(f"{staged}/{folder}", exist_ok=True)
    source_root, target_root = os.path.realpath(package.folder), str(staged)
    for path in package.paths:
        source, target = f"{source_root}/{path['_path']}", f"{target_root}/{path['_path']}"
        if path["path_type"] == "softlink":
            os.symlink(os.readlink(source), target)
        elif path["path_type"] == "directory":
            os.makedirs(target, exist_ok=True)
        elif path.get("prefix_placeholder"):
            Path(target).write_bytes(_with_prefix(Path(source).read_bytes(), path, prefix))
            os.chmod(target, stat.S_IMODE(os.stat(source).st_mode))
        else:
            link_or_copy(source, target)


def link_or_copy(source: str, target: str | Path) -> None:
    """Make a hard link, or a copy where the file system or the file's owner allows none."""
    try:
        os.link(source, target, follow_symlinks=False)
    except FileExistsError:
        raise
    except OSError:
        shutil.copy2(source, target, follow_symlinks=False)


def link_unchanged(work: Path, prefix: str, earlier: Path) -> None:
    """Link the stored packages that the earlier version has too, and take over their records.

    The records go into WORK/linked, where install.sh sees what micromamba can leave out.
    """
    manifest = json.loads(Path("manifest.json").read_bytes())
    site_packages = "lib/python{}.{}/site-packages".format(*manifest["python"].split("."))
    folders = [unpacked_folder(work, Path(file)) for file in manifest["conda"]]
    if len(os.fsencode(prefix)) > _LONGEST_PREFIX:
        return
    if not all((folder / "info/paths.json").exists() for folder in folders):
        return
    packages = [_CondaPackage(folder, site_packages) for folder in folders]
    contested = _contested_places(packages)
    earlier_sums = (earlier / "share/envbuild/SHA256SUMS").read_text("utf-8")
    for package in packages:
        record = earlier / "conda-meta" / "{name}-{version}-{build}.json".format(**package.record)
        is_unchanged = package.folder.is_symlink() and package.record["sha256"] in earlier_sums
        is_plain = not package.record.get("noarch") and contested.isdisjoint(package.places)
        if is_unchanged and is_plain and record.exists():
            _link_package(package, work / "env", os.fsencode(prefix))
            link_or_copy(str(record), work / "linked" / f"{package.folder.name}.json")


if __name__ == "__main__":
    if sys.argv[1] == "find":
        find_stored(Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4])
    else:
        link_unchanged(Path(sys.argv[2]), sys.argv[3], Path(sys.argv[4]))
