"""Tell a project's main scripts from its demos and tools, by their names and by its documents."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from .modules import INIT, ModuleFinder

MAIN, OTHER, DEMO, TOOL = "main script", "side script", "demo", "tool"

_MAIN_WORD = re.compile(
    r"(pre|re)?train\w*|test(ing)?|eval\w*|val(id\w*)?|main|run|infer\w*|fine?tun\w*|predict\w*"
)
_DEMO_WORD = re.compile(r"demos?|examples?|app|apps|gradio|webui|gui|tutorials?|notebooks?")
_TOOL_WORD = re.compile(
    r"vi[sz]|visuali[sz]\w*|plot\w*|show|viewer|convert\w*|export\w*|download\w*|prepar\w*"
    r"|(pre|post)?process\w*|benchmarks?|profil\w*|debug|stats?|statistics|utils?|misc|toolkits?"
    r"|data|datasets?"
)
_TOOL_FOLDERS = {"tools", "scripts", "bin"}
_NO_SCRIPTS = re.compile(
    r"(.*/)?((docs?|tests|testing|configs?|third[_-]?party|3rdparty|external|extern|vendor"
    r"|submodules)/.*|(setup|conftest|conf|noxfile|hubconf|__init__)\.py)",
    re.IGNORECASE,
)
_DOCUMENT = re.compile(r"((docs?|scripts?)/)?[^/]+\.(md|rst|sh)")
_COMMAND = re.compile(r"(?i)python|torchrun|accelerate|deepspeed")
_NAMED_FILE = re.compile(r"[\w./-]*\w\.py\b")
_NAMED_MODULE = re.compile(r" -m +([\w.]+)")
_TEST_LIBRARIES = {"pytest", "unittest"}
_CONFIGURED = re.compile(r"(?m)^[ \t-]*_?target_?: *[\"']?([\w.]+)\.(\w+)")


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower())


def side_kind(file: str) -> str:
    """DEMO or TOOL if its name or a folder above it says so."""
    *folders, stem = file[: -len(".py")].split("/")
    words = _words(stem)
    above = [word for folder in folders for word in _words(folder)]
    if any(map(_DEMO_WORD.fullmatch, above + words)):
        return DEMO
    # train_on_dataset.py trains, and eval_utils.py does not evaluate.
    if words and _MAIN_WORD.fullmatch(words[0]):
        words = [word for word in words if not word.startswith("data")]
    return TOOL if any(map(_TOOL_WORD.fullmatch, above + words)) else ""


def _commanded(checkout: ModuleFinder) -> Iterator[str]:
    """The files that the commands in the documents and shell scripts run."""
    for document in filter(_DOCUMENT.fullmatch, checkout.files):
        text = re.sub(r"\\\r?\n", " ", checkout.read(document).decode(errors="replace"))
        for line in filter(_COMMAND.search, text.splitlines()):
            for word in filter(_NAMED_FILE.match, re.split(r"[^\w./-]+", line)):
                yield re.sub(r"^[./]+", "", word)
            for module in _NAMED_MODULE.findall(line):
                yield from (module.replace(".", "/") + end for end in (".py", "/__main__.py"))


def _is_vendored(checkout: ModuleFinder, file: str) -> bool:
    folder = posixpath.dirname(file)
    while folder:
        if not {"setup.py", ".git", "LICENSE"}.isdisjoint(checkout.entries(folder)):
            return True
        folder = posixpath.dirname(folder)
    return False


def candidates(checkout: ModuleFinder) -> tuple[list[str], set[str]]:
    """The files that may be scripts, and those of them that the project tells its users to run."""
    files = [
        one for one in checkout.files if one.endswith(".py") and not _NO_SCRIPTS.fullmatch(one)
    ]
    own = {one for one in files if not _is_vendored(checkout, one)} or set(files)
    documented: set[str] = set()
    for named in set(_commanded(checkout)):
        near = [one for one in files if f"/{one}".endswith(f"/{named}")]
        alone = near if len(near) == 1 else []
        documented.update([named] if named in near else own.intersection(near) or alone)
    return [one for one in files if one in documented or one in own], documented


def kind_of(checkout: ModuleFinder, file: str, *, documented: bool) -> str | None:
    """The kind of script that the file is, or None if it is no script."""
    source, (folder, name) = checkout.source(file), posixpath.split(file)
    imported = {getattr(step, "module", "") for step in source.steps}
    in_package = bool(folder) and checkout.is_package(folder)
    words, side = _words(name[: -len(".py")]), side_kind(file)
    is_named_main = bool(words and _MAIN_WORD.fullmatch(words[0])) or (
        (documented or not folder) and any(map(_MAIN_WORD.fullmatch, words))
    )
    if not documented:
        if imported & _TEST_LIBRARIES and "test" in words:
            return None
        runs = source.has_main or source.starts_work or (is_named_main and not folder)
        if not (runs and is_named_main) and (in_package or file.count("/") > 2 or not runs):
            return None
    if side and not (documented and words[:1] == ["train"]):
        return side
    # Below the root, run_colmap.py and eval_mesh.py are helpers unless a document runs them.
    is_plain = bool(re.match(r"train|test|[a-z]+\.py", name))
    if is_named_main and (documented or is_plain or not folder):
        return MAIN
    if _TOOL_FOLDERS.intersection(folder.split("/")):
        return TOOL
    return MAIN if documented else OTHER


def library_modules(checkout: ModuleFinder) -> list[str]:
    """For a project with no script: the modules at its top, and its top packages."""
    pattern = re.compile(r"(src/)?(\w+/)?\w+\.py")
    return [
        file
        for file in filter(pattern.fullmatch, checkout.files)
        if not _NO_SCRIPTS.fullmatch(file.replace(INIT, "_.py")) and not side_kind(file)
    ]


def configured(checkout: ModuleFinder) -> Iterator[tuple[str, int, str, str]]:
    """Each class that a YAML file names as Hydra does: the file, line, module and name."""
    for file in checkout.files:
        if file.endswith((".yaml", ".yml")) and not _is_vendored(checkout, file):
            text = checkout.read(file).decode(errors="replace")
            for found in _CONFIGURED.finditer(text):
                yield file, text.count("\n", 0, found.start()) + 1, found[1], found[2]
