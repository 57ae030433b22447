"""Choose the files on disk that a package's build gets.

The build sees these and no others, so their hash says whether it must be done again.
"""

import os
import posixpath
import shutil
from dataclasses import dataclass
from pathlib import Path

from envbuild.core.files import key_of, sha256_of
from envbuild.source.checkout import Checkout
from envbuild.source.ignored import ignored_files
from envbuild.source.packaging.build_inputs import BuildInputs, Stubs, is_under
from envbuild.source.packaging.outside import private_files, refuse_lost_data


@dataclass(frozen=True)
class SourceListing:
    """This lists what is staged for one package's build. All names count from `root`."""

    root: Path
    # The folder of the package's setup files.
    folder: str
    # The project's own folder. The root lies above it if the package names files up there.
    checkout: str
    files: dict[str, Path]
    # Each link's target.
    links: dict[str, str]
    # Python files that the build only lists. Each is staged as a comment that holds its name.
    stubs: frozenset[str]
    # The stubs that decide the names of the top-level packages. Only these are hashed.
    top_stubs: frozenset[str]
    # Folders that are staged even if they stay empty.
    folders: frozenset[str]
    # The files that the build reads, as far as can be told.
    needed: frozenset[str]
    # The files that were left out because git ignores them.
    ignored: frozenset[str] = frozenset()

    def digest(self) -> str:
        """Hash the files as they are now. Locks record this hash, so its form must not change."""
        files = {name: [sha256_of(path), _mode(path)] for name, path in self.files.items()}
        return key_of(
            self.folder,
            self.checkout,
            files,
            self.links,
            sorted(self.top_stubs),
            sorted(self.folders),
        )

    def copy(self, target: Path) -> None:
        """Stage the files, stubs, links and folders under `target`."""
        parents = {posixpath.dirname(name) for name in (*self.files, *self.links, *self.stubs)}
        for folder in {self.folder, *self.folders, *parents}:
            (target / folder).mkdir(parents=True, exist_ok=True)
        for name, path in self.files.items():
            shutil.copyfile(path, target / name)
            (target / name).chmod(_mode(path))
        for name in self.stubs:
            (target / name).write_text(f"# {name!a}\n")
        for name, link in self.links.items():
            (target / name).symlink_to(link)


def list_files(
    origin: Path, subdir: str | None, project: Path | None, *, editable: bool
) -> SourceListing:
    """List the files for the package in `subdir` of the folder `origin`.

    An editable package gets only what compiling it takes. Any other gets all of `origin`, less the
    checkpoints and logs of training runs, and less what git ignores and no setup file names.
    Both also get the code around them: all of it in `project`, or else what they name with `../`.
    """
    origin = Path(os.path.realpath(origin))
    start = project if project and origin.is_relative_to(project) else origin
    inputs = _find_inputs(start, origin, subdir, editable=editable)

    names = inputs.copied - inputs.training_outputs()
    names |= inputs.needed | inputs.linked_package_files()
    private = private_files(inputs, names, origin, project)
    names -= private
    ignored: set[str] = set()
    if not editable:  # an editable wheel holds none of these files, only what is compiled from them
        unnamed = [name for name in names if not inputs.is_named(name)]
        ignored = ignored_files(inputs.root, inputs.package, unnamed)
        names -= ignored
        refuse_lost_data(inputs, private - ignored_files(inputs.root, inputs.package, private))

    stubs = inputs.stubs() if editable else Stubs()
    return SourceListing(
        root=inputs.root,
        folder=inputs.package,
        checkout=_name_of(start, inputs.root) if start == project else "",
        files={name: inputs.files[name] for name in sorted(names)},
        links=dict(sorted(inputs.links.items())),
        stubs=stubs.files,
        top_stubs=stubs.top_level,
        folders=stubs.namespace_folders | inputs.named_folders(),
        needed=frozenset(inputs.needed - ignored - private),
        ignored=frozenset(ignored),
    )


def _find_inputs(start: Path, origin: Path, subdir: str | None, *, editable: bool) -> BuildInputs:
    """Search `start`, then again with each further folder that a needed file names with `../`."""
    searched = [start]
    while True:
        root = Path(os.path.commonpath(searched))
        package = _name_of(origin / (subdir or ""), root)
        copied_folder = None if editable else _name_of(origin, root)
        inputs = BuildInputs(Checkout(root), package, copied_folder)
        for folder in searched:
            inputs.collect(_name_of(folder, root))
        if not any(is_under(name, package) for name in inputs.files):
            # The package lies in a folder that is otherwise passed over, such as `build`.
            inputs.collect(_name_of(origin, root))
        inputs.follow_references()

        further = _unsearched_folders(inputs.paths_above, searched)
        if not further:
            return inputs
        searched += further


def _unsearched_folders(paths: set[Path], searched: list[Path]) -> list[Path]:
    """Return the folders that are or hold these paths, and lie in no folder of `searched`."""
    folders = set()
    for path in paths:
        if not path.exists():
            continue
        folder = path if path.is_dir() else path.parent
        if folder != Path("/") and not any(folder.is_relative_to(top) for top in searched):
            folders.add(folder)
    return sorted(folders)


def _mode(path: Path) -> int:
    return 0o755 if path.stat().st_mode & 0o100 else 0o644


def _name_of(path: Path, root: Path) -> str:
    return "" if path == root else path.relative_to(root).as_posix()
