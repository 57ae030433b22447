"""Choose the files on disk that a package's build gets.

The build sees these and no others, so their hash says whether it must be done again.
"""

import os
import posixpath
import shutil
from dataclasses import dataclass
from pathlib import Path

from envbuild.core.files import key_of, sha256_of
from envbuild.source.ignored import ignored_files
from envbuild.source.packaging.build_inputs import Survey, is_under
from envbuild.source.packaging.outside import private_files, refuse_lost_data


@dataclass(frozen=True)
class SourceListing:
    """Names count from `root`, in which `folder` holds the package."""

    root: Path
    folder: str
    # The project's own folder. The root lies above it if the package names files up there.
    checkout: str
    files: dict[str, Path]
    links: dict[str, str]
    # Python files that the build only lists. Each is staged as a comment that holds its name.
    stubs: frozenset[str]
    # Those that decide what the package is called at its top.
    top_stubs: frozenset[str]
    folders: frozenset[str]
    # The files that the build reads, as far as can be told.
    needed: frozenset[str]
    # The files that were left out because git ignores them.
    ignored: frozenset[str] = frozenset()

    def digest(self) -> str:
        files = {name: [sha256_of(p), _mode(p)] for name, p in self.files.items()}
        return key_of(
            self.folder,
            self.checkout,
            files,
            self.links,
            sorted(self.top_stubs),
            sorted(self.folders),
        )

    def copy(self, target: Path) -> None:
        names = (*self.files, *self.links, *self.stubs)
        for folder in {self.folder, *self.folders, *map(posixpath.dirname, names)}:
            (target / folder).mkdir(parents=True, exist_ok=True)
        for name, path in self.files.items():
            shutil.copyfile(path, target / name)
            (target / name).chmod(_mode(path))
        for name in self.stubs:
            (target / name).write_text(f"# {name!a}\n")
        for name, link in self.links.items():
            (target / name).symlink_to(link)


def _mode(path: Path) -> int:
    return 0o755 if path.stat().st_mode & 0o100 else 0o644


def _relative(path: Path, root: Path) -> str:
    return "" if path == root else path.relative_to(root).as_posix()


def list_files(
    origin: Path, subdir: str | None, project: Path | None, *, editable: bool
) -> SourceListing:
    """An editable package gets only what compiling it takes; another gets all of `origin`
    but the checkpoints and logs of training runs, and what git ignores and no setup file names.

    Both also get the code around them: all in `project`, or else what they name with `../`.
    """
    origin = Path(os.path.realpath(origin))
    root = project if project and origin.is_relative_to(project) else origin

    def survey_from(root: Path, starts: list[Path]) -> Survey:
        whole = None if editable else _relative(origin, root)
        folder = _relative(origin / (subdir or ""), root)
        survey = Survey(root, folder, whole)
        for start in starts:
            survey.walk(_relative(start, root))
        if not any(is_under(name, folder) for name in survey.found):  # it lies in `build`, say
            survey.walk(_relative(origin, root))
        survey.settle()
        return survey

    starts = [root]
    survey = survey_from(root, starts)
    while above := {
        folder
        for path in survey.upward
        if path.exists() and (folder := path if path.is_dir() else path.parent) != Path("/")
        if not any(folder.is_relative_to(start) for start in starts)
    }:
        starts += sorted(above)
        survey = survey_from(Path(os.path.commonpath(starts)), starts)
    stubs, top_stubs, folders = survey.stubs() if editable else (set(), set(), set())
    names = (survey.taken - survey.training_outputs()) | survey.needed | survey.package_files()
    private = private_files(survey, names, origin, project)
    names -= private
    ignored = set()
    folders |= survey.named_folders()
    if not editable:  # an editable wheel holds none of these files, only what is compiled from them
        unnamed = [name for name in names if not survey.is_named(name)]
        ignored = ignored_files(survey.root, survey.folder, unnamed)
        names -= ignored
        refuse_lost_data(
            survey, private - ignored_files(survey.root, survey.folder, sorted(private))
        )
    return SourceListing(
        survey.root,
        survey.folder,
        _relative(root, survey.root) if root == project else "",
        {name: survey.found[name] for name in sorted(names)},
        dict(sorted(survey.links.items())),
        *map(frozenset, (stubs, top_stubs, folders, survey.needed - ignored - private, ignored)),
    )
