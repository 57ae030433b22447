"""Read which packages a conda environment or a venv holds, and where each came from.

Only the records that installers leave are read. No program of the environment is started.
"""

import json
import re
from collections.abc import Iterator
from email.parser import HeaderParser
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from envbuild.core.document import Text
from envbuild.core.errors import InputError, Location
from envbuild.source.locks.model import CondaPin, HandBuilt, Pins, git_requirement

_RECORD_SUFFIXES = (".dist-info", ".egg-info", ".egg", ".egg-link")
_EGG_NAME = re.compile(r"([^-]+)(?:-(\d[^-]*))?")
_CUDA_OF_TORCH = re.compile(r"""(?m)^cuda\b[^=]*= *['"](\d+\.\d)""")


def read_environment(prefix: Path) -> Pins:
    """Read the environment in this folder."""
    site = _site_packages(prefix)
    where = Location(str(prefix))
    pins = Pins(python=Text.at(f"=={site.parent.name.removeprefix('python')}.*", where))
    if cuda := _CUDA_OF_TORCH.search(_read(site / "torch/version.py")):
        pins.cuda = Text.at(cuda[1], where)

    # The names, directly in site-packages, that conda put there, and those that any installer did.
    of_conda = set(_read_conda_records(prefix, pins))
    recorded = set(of_conda)
    entries = sorted(site.iterdir())
    for record in entries:
        if record.suffix in _RECORD_SUFFIXES:
            _read_python_record(record, pins, where, is_condas=record.name in of_conda)
            recorded.update(_top_names(record))
    for entry in entries:
        is_recorded = entry.name in recorded or entry.name.partition(".")[0] in recorded
        if not is_recorded and entry.suffix not in _RECORD_SUFFIXES and _is_compiled(entry):
            pins.unexplained.append(Location(str(entry)))
    settings = _read(prefix / "pyvenv.cfg")
    if re.search(r"(?im)^include-system-site-packages *= *true", settings):
        pins.unexplained.append(Location(str(prefix / "pyvenv.cfg")))
    return pins


def _site_packages(prefix: Path) -> Path:
    """Find the one real site-packages. conda also links python3.1 to python3.10."""
    folders = [site for site in prefix.glob("lib/python3.*/site-packages") if site.is_dir()]
    folders = [site for site in folders if not site.parent.is_symlink()]
    is_environment = (prefix / "conda-meta").is_dir() or (prefix / "pyvenv.cfg").is_file()
    if not (folders and is_environment):
        cause = "this is no conda environment or venv for Linux with Python 3 in it"
        fix = "Give the folder that holds conda-meta or pyvenv.cfg, or give a lock file."
        raise InputError(cause, fix, Location(str(prefix)))
    return max(folders, key=lambda site: len(list(site.iterdir())))


def _read(file: Path) -> str:
    """Return a record's text, or "" if there is no such file."""
    return file.read_text("utf-8", "replace") if file.is_file() else ""


def _read_json(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(_read(file) or "{}"))
    except (ValueError, TypeError, RecursionError):
        fix = "Install its package again."
        raise InputError("this record is damaged", fix, Location(str(file))) from None


def _read_conda_records(prefix: Path, pins: Pins) -> Iterator[str]:
    """Add conda's packages, and yield the names that they put into site-packages."""
    for file in sorted(prefix.glob("conda-meta/*-*-*.json")):
        record = _read_json(file)
        name, version, build = file.stem.rsplit("-", 2)
        depends = tuple(map(str, record.get("depends") or ()))
        pins.conda.append(CondaPin(name, version, build, Location(str(prefix)), depends))
        for path in record.get("files") or ():
            yield str(path).partition("site-packages/")[2].partition("/")[0]


def _read_python_record(record: Path, pins: Pins, where: Location, *, is_condas: bool) -> None:
    name, version = _name_and_version(record)
    release = Text.at(f"{name}=={version}", where)
    for top_name in sorted(_top_names(record)):
        pins.modules.setdefault(top_name.partition(".")[0], Text.at(name, where))
    direct = _read_json(record / "direct_url.json")
    url = str(direct.get("url", ""))
    installer = _read(record / "INSTALLER").strip()
    if is_condas or installer == "conda":
        pins.from_conda.append(release)
    elif isinstance(vcs := direct.get("vcs_info"), dict):
        commit, subdirectory = vcs.get("commit_id", ""), direct.get("subdirectory", "")
        pins.requirements.append(Text.at(git_requirement(name, url, commit, subdirectory), where))
    elif url.startswith("file:"):
        path = Path(unquote(urlsplit(url).path), str(direct.get("subdirectory", "")))
        pins.hand_built.append(HandBuilt(name, version, str(path), where))
    elif url:
        pins.requirements.append(Text.at(f"{name} @ {url}", where))
    elif record.suffix == ".egg-link":
        # Its lines are the folder of the code, and the way from there to setup.py.
        project = record.parent.joinpath(*_read(record).strip().split("\n")[:2])
        pins.hand_built.append(HandBuilt(name, version, str(project), where))
    elif record.suffix == ".dist-info" or (record / "installed-files.txt").is_file():
        pins.requirements.append(release)
    else:  # `setup.py install` records no source
        pins.hand_built.append(HandBuilt(name, version, "", where))


def _name_and_version(record: Path) -> tuple[str, str]:
    """Read a package's metadata, or else its record's file name."""
    for file in (record / "METADATA", record / "PKG-INFO", record / "EGG-INFO/PKG-INFO"):
        headers = HeaderParser().parsestr(_read(file))
        if headers["Name"] and headers["Version"]:
            return headers["Name"].strip(), headers["Version"].strip()
    if record.suffix == ".egg-link":
        return record.stem, ""
    parts = _EGG_NAME.match(record.stem)
    return (parts[1], parts[2] or "") if parts else (record.stem, "")


def _top_names(record: Path) -> set[str]:
    """Return a package's top modules, or its files and folders directly in site-packages."""
    files = [record / "RECORD", record / "top_level.txt", record / "EGG-INFO/top_level.txt"]
    if record.suffix == ".egg-link":
        code = record.parent / _read(record).partition("\n")[0]
        files += code.glob("*.egg-info/top_level.txt")
    return {re.split(r"[/,]", line)[0] for file in files for line in _read(file).split("\n")}


def _is_compiled(entry: Path) -> bool:
    """Return whether this is a compiled module, or a package that directly holds one."""
    return entry.suffix == ".so" or (entry.is_dir() and any(entry.glob("*.so")))
