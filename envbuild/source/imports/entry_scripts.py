"""Tell a project's main scripts from its demos and tools, by their names and by its documents."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from enum import Enum

from .modules import INIT, ModuleFinder
from .reasons import Reason
from .statements import Statement, When
from .vendored import is_subproject
from .walk import ConfiguredImport, Walker


class ScriptKind(Enum):
    """A script serves one of these purposes. The value is what users are shown."""

    # It trains or tests.
    MAIN = "main script"
    OTHER = "side script"
    DEMO = "demo"
    TOOL = "tool"


# Words in the names of files and folders.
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
_NEVER_A_SCRIPT = re.compile(
    r"(.*/)?((docs?|tests|testing|configs?|third[_-]?party|3rdparty|external|extern|vendor"
    r"|submodules)/.*|(setup|conftest|conf|noxfile|hubconf|__init__)\.py)",
    re.IGNORECASE,
)
# A name that speaks for itself in any folder, such as train_seg.py or eval.py.
_CLEAR_NAME = re.compile(r"train|test|[a-z]+\.py")
_TEST_LIBRARIES = {"pytest", "unittest"}
_NEAR_THE_ROOT = re.compile(r"(src/)?(\w+/)?\w+\.py")

# READMEs and shell scripts, and the commands in them.
_DOCUMENT = re.compile(r"((docs?|scripts?)/)?[^/]+\.(md|rst|sh)")
_COMMAND = re.compile(r"(?i)python|torchrun|accelerate|deepspeed")
_FILE_ARGUMENT = re.compile(r"[\w./-]*\w\.py\b")
_MODULE_ARGUMENT = re.compile(r" -m +([\w.]+)")

_STARTS_PROGRAMS = re.compile(r"\bos\.(system|popen)\(|\bsubprocess\b")
# The script of a command that is a string or a list of words.
_SCRIPT_IN_STRING = re.compile(
    r"""(?:["'][^"'\n]{0,200}?\b(?:python[\d.]*|torchrun)|\bsys\.executable)\b"""
    r"""[^\n]{0,200}?(?<![\w./-])([\w./-]+\.py)\b"""
)

_HYDRA_TARGET = re.compile(r"[ \t-]*_?target_?: *[\"']?(?P<module>[\w.]+)\.(?P<name>\w+)")


def find_scripts(finder: ModuleFinder) -> dict[str, ScriptKind]:
    """Return the files that the documents run, and those that run and that no script imports."""
    candidates = [file for file in finder.python_files if not _NEVER_A_SCRIPT.fullmatch(file)]
    own = set(candidates) - _files_of_other_projects(finder) or set(candidates)
    documented = _documented_scripts(finder, candidates, own)
    scripts = {}
    for file in candidates:
        if file in documented or (file in own and _looks_like_script(finder, file)):
            scripts[file] = _kind_of(file, is_documented=file in documented)
    only_modules = _imported_scripts(finder, scripts) - documented
    return {file: kind for file, kind in scripts.items() if file not in only_modules}


def choose_main_scripts(finder: ModuleFinder, scripts: dict[str, ScriptKind]) -> list[str]:
    """Return the scripts that train or test. If there are none, take the next best files."""

    def of_kind(kind: ScriptKind) -> list[str]:
        return [file for file in scripts if scripts[file] is kind]

    return (
        of_kind(ScriptKind.MAIN)
        or of_kind(ScriptKind.OTHER)
        or [file for file in of_kind(ScriptKind.DEMO) if "/" not in file]
        or _library_modules(finder)
        or of_kind(ScriptKind.DEMO)
        or list(scripts)
    )


def with_started_scripts(finder: ModuleFinder, mains: list[str]) -> list[str]:
    """Return the main scripts, and then those that they start, as in `os.system("python a.py")`."""
    scripts = list(mains)
    for script in scripts:  # the list grows
        code = re.sub(r"(?m)^[ \t]*(#|print\().*", "", finder.read(script).decode(errors="replace"))
        if not _STARTS_PROGRAMS.search(code):
            continue
        for written in _SCRIPT_IN_STRING.findall(code):
            for start in ("", posixpath.dirname(script)):
                file = posixpath.normpath(posixpath.join(start, written))
                if file in finder.python_files and not _NEVER_A_SCRIPT.fullmatch(file):
                    if file not in scripts:
                        scripts.append(file)
                    break
    return scripts


def configured_imports(finder: ModuleFinder) -> Iterator[ConfiguredImport]:
    """Yield an import for each class that a YAML file names, as in `_target_: models.Net`."""
    foreign = _files_of_other_projects(finder)
    for file in finder.files:
        if not file.endswith((".yaml", ".yml")) or file in foreign:
            continue
        lines = finder.read(file).decode(errors="replace").split("\n")
        for number, line in enumerate(lines, 1):
            target = _HYDRA_TARGET.match(line)
            if not target:
                continue
            module = target["module"]
            is_demo_or_tool = _demo_or_tool(module.replace(".", "/") + ".py")
            when = When(Reason.BY_NAME) if is_demo_or_tool else When()
            statement = Statement(module, (target["name"],), number, when, is_guess=True)
            yield ConfiguredImport(file, statement)


def _files_of_other_projects(finder: ModuleFinder) -> set[str]:
    """Return the files of vendored projects, and of packages that have their own setup.py."""
    verdicts = {"": False}

    def is_foreign(folder: str) -> bool:
        if folder not in verdicts:
            is_marked = is_subproject(finder.entries(folder))
            verdicts[folder] = is_marked or is_foreign(posixpath.dirname(folder))
        return verdicts[folder]

    return {file for file in finder.files if is_foreign(posixpath.dirname(file))}


def _paths_in_commands(finder: ModuleFinder) -> Iterator[str]:
    """Yield the paths of the Python files that commands in the documents run."""
    for document in finder.files:
        if not _DOCUMENT.fullmatch(document):
            continue
        text = finder.read(document).decode(errors="replace")
        for line in re.sub(r"\\\r?\n", " ", text).splitlines():
            if not _COMMAND.search(line):
                continue
            for word in re.split(r"[^\w./-]+", line):
                if _FILE_ARGUMENT.match(word):
                    yield word.lstrip("./")
            for module in _MODULE_ARGUMENT.findall(line):
                path = module.replace(".", "/")
                yield f"{path}.py"
                yield f"{path}/__main__.py"


def _documented_scripts(finder: ModuleFinder, candidates: list[str], own: set[str]) -> set[str]:
    """Return the candidates that the project tells its users to run.

    A command may follow a `cd`, so its path need only be the end of the file's path.
    """
    by_ending: dict[str, set[str]] = {}
    for file in candidates:
        parts = file.split("/")
        for start in range(len(parts)):
            by_ending.setdefault("/".join(parts[start:]), set()).add(file)

    documented: set[str] = set()
    for path in set(_paths_in_commands(finder)):
        matches = by_ending.get(path, set())
        if path in matches:
            documented.add(path)
        elif len(matches) == 1:
            documented |= matches
        else:
            documented |= matches & own
    return documented


def _words(name: str) -> list[str]:
    """Split a name such as `trainSeg_v2` into words in lower case."""
    spaced = re.sub(r"([a-z])([A-Z])", r"\1 \2", name)
    return re.findall(r"[a-z]+", spaced.lower())


def _words_of_file(file: str) -> list[str]:
    return _words(posixpath.basename(file)[: -len(".py")])


def _has_main_name(file: str, *, is_documented: bool) -> bool:
    """Return whether a file is named for training or testing.

    At the root or in a document any word may say so. Elsewhere the first one must.
    """
    words = _words_of_file(file)
    if "/" in file and not is_documented:
        words = words[:1]
    return any(_MAIN_WORD.fullmatch(word) for word in words)


def _demo_or_tool(file: str) -> ScriptKind | None:
    """Return DEMO or TOOL if the name of the file, or of a folder above it, says so."""
    folder_words = _words(posixpath.dirname(file))
    words = _words_of_file(file)
    if any(_DEMO_WORD.fullmatch(word) for word in folder_words + words):
        return ScriptKind.DEMO
    # train_on_dataset.py trains, but eval_utils.py does not evaluate.
    if words and _MAIN_WORD.fullmatch(words[0]):
        words = [word for word in words if not word.startswith("data")]
    if any(_TOOL_WORD.fullmatch(word) for word in folder_words + words):
        return ScriptKind.TOOL
    return None


def _looks_like_script(finder: ModuleFinder, file: str) -> bool:
    """Return whether a file that no document mentions is still meant to be run."""
    source = finder.source(file)
    folder = posixpath.dirname(file)
    imported = {statement.module for statement in source.statements}
    if imported & _TEST_LIBRARIES and "test" in _words_of_file(file):
        return False
    can_run = source.has_main or source.starts_work
    if _has_main_name(file, is_documented=False):
        return can_run or not folder
    # Modules of a library often have a main guard, for their author's own trials.
    is_in_library = (bool(folder) and finder.is_package(folder)) or file.count("/") > 2
    return can_run and not is_in_library


def _kind_of(script: str, *, is_documented: bool) -> ScriptKind:
    folder, basename = posixpath.split(script)
    kind = _demo_or_tool(script)
    is_documented_training = is_documented and _words_of_file(script)[:1] == ["train"]
    if kind and not is_documented_training:
        return kind
    # Below the root, run_colmap.py and eval_mesh.py are helpers unless a document runs them.
    can_trust_name = is_documented or not folder or _CLEAR_NAME.match(basename)
    if can_trust_name and _has_main_name(script, is_documented=is_documented):
        return ScriptKind.MAIN
    if _TOOL_FOLDERS.intersection(folder.split("/")):
        return ScriptKind.TOOL
    return ScriptKind.MAIN if is_documented else ScriptKind.OTHER


def _imported_scripts(finder: ModuleFinder, scripts: dict[str, ScriptKind]) -> set[str]:
    """Return the scripts that serve another script as a module.

    A main script counts only if another main script is sure to import it.
    """
    mains = {file for file, kind in scripts.items() if kind is ScriptKind.MAIN}
    walker = Walker(finder)
    imported: set[str] = set()
    for script in sorted(scripts, key=lambda file: file not in mains):
        if script in imported:
            continue
        for file, reason in walker.walk(script, "", ()).files.items():
            if file == script or file not in scripts:
                continue
            if file not in mains or (script in mains and reason is None):
                imported.add(file)
    return imported


def _library_modules(finder: ModuleFinder) -> list[str]:
    """Return the top modules and packages of a project, which stand in for its scripts."""
    modules = []
    for file in finder.python_files:
        # An __init__.py is judged by its folder alone.
        is_excluded = _NEVER_A_SCRIPT.fullmatch(file.replace(INIT, "_.py")) or _demo_or_tool(file)
        if _NEAR_THE_ROOT.fullmatch(file) and not is_excluded:
            modules.append(file)
    return modules
