"""Read the install commands of a document, a shell script or a Dockerfile."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import replace

from envbuild.core.document import Text
from envbuild.core.errors import InputError
from envbuild.core.secrets import redact
from envbuild.init import manifests
from envbuild.init.build_options import carry_over
from envbuild.init.clones import Clone, Shell
from envbuild.init.clues import cuda_in
from envbuild.init.documents import Line, lines_of_script
from envbuild.init.names import name_at
from envbuild.init.requirements import FILE_OPTIONS, INDEX_OPTIONS, Requirements, is_path
from envbuild.knowledge.catalog.search import known_package
from envbuild.solve.recipe import origins
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.source.shell import ShellCommand, arguments, commands_in

_PIP = re.compile(
    r"(?:conda +run +(?:-n|--name) +\S+ +)?"
    r"(?:python[\d.]* -m |uv )?pip[\d.]* +(?:-[\w-]+ +)*install\b(.*)"
    r"|(?:mim +install|(?:poetry|uv|pdm) +add)\b(.*)"
)
_ANY_INSTALL = re.compile(r"\b(?:pip[\d.]*|conda|mamba)\W+(?:\S+ +){0,3}install\W+[\w$]")
_PYTHON_IMAGE = re.compile(r"FROM\s+(?:\S+/)?python:(3\.\d+)")
_CONDA = re.compile(r"(?:conda|mamba|micromamba) +(?:install|create)\b(.*)")
_CONDA_FILE = re.compile(r"(?:conda|mamba|micromamba) +(?:env +)?\w+ .*?(?:-f|--file)[ =]+(\S+)")
_APT = re.compile(r"apt(?:-get)? +(?:-\w+ +)*install\b(.*)")
_SETUP = re.compile(r"python[\d.]* +(\S*/)?setup\.py +(.*\b(?:install|develop|build|bdist).*)")
_SCRIPT = re.compile(r"(?:(?:bash|sh|source|\.) +(?:-\w+ +)*|(?=\./))(\S+\.sh)\b")
_INSTALLS = re.compile(r"(?i)install|setup|env|build|compile|make|req|dep|init")
_IMAGE = re.compile(r"FROM\s.*?(?:pytorch:([\d.]+)-cuda|cuda:)(\d+\.\d)")
_BUILD_OPTIONS = (
    "--install-option",
    "--global-option",
    "--build-option",
    "--config-settings",
    "-C",
)
_INDEX_VARIABLES = {
    "PIP_INDEX_URL": "extra-index-url",
    "PIP_EXTRA_INDEX_URL": "extra-index-url",
    "PIP_FIND_LINKS": "find-links",
}
_PIP_CONFIG = re.compile(r"pip[\d.]* +config +set +\w+\.(?:extra-)?index-url +(\S+)")
# Options whose value is no package.
_PIP_VALUED = (
    *(*FILE_OPTIONS, *INDEX_OPTIONS, *_BUILD_OPTIONS),
    *("-t", "--target", "--prefix", "--trusted-host", "--no-binary", "--only-binary", "--proxy"),
    *("--timeout", "--default-timeout", "--cache-dir"),
)
_CONDA_VALUED = ("-n", "--name", "-c", "--channel", "-p", "--prefix", "--file", "-f", "--clone")
# Anyone may own a package named like one of these words, so a sentence installs nothing.
_SENTENCE = re.compile(
    r"(?i)\s(a|an|and|are|be|before|can|first|for|from|if|in|is|it|of|on|or|the|then|this|to|will"
    r"|with|you|your|all)(?=[\s,.:]|$)"
)


class Instructions:
    """One file's commands. `aside` takes those for a data set, a tool or another system."""

    def __init__(self, main: Requirements, aside: Requirements, folder: str = ".") -> None:
        self._main, self._aside, self._reader = main, aside, main
        self._shell = Shell(main.repository, folder)

    def read(self, lines: Iterable[Line]) -> None:
        clones: list[tuple[Clone, Requirements]] = []
        for line in lines:
            self._reader = self._aside if line.section == "aside" else self._main
            for command in commands_in(line.text):
                if not self._shell.follow(command):
                    self._command(command, is_code=line.is_code)
                known = {id(clone) for clone, _ in clones}
                new = (one for one in self._shell.clones.values() if id(one) not in known)
                clones += [(clone, self._reader) for clone in new]
        for index, (clone, self._reader) in enumerate(clones):
            if not (clone.is_installed or clone.is_own):
                self._only_cloned(clone, is_first=not index)

    def _only_cloned(self, clone: Clone, *, is_first: bool) -> None:
        if known_package(name_at(clone.address)):
            self._add_clone(clone, None)
        elif not is_first:  # the first is taken to be the repository itself, under another name
            fix = "If it is a package, add `NAME: {git: URL}` under `packages`."
            self._reader.clues.not_placed(f"{clone.address} is cloned", clone.where, fix)

    def _command(self, command: ShellCommand, *, is_code: bool) -> None:
        text, where, clues = command.text, command.where, self._reader.clues
        pip, conda = _PIP.match(text), _CONDA.match(text)
        rest = (pip[1] or pip[2] or "") if pip else conda[1] if conda else ""
        if _SENTENCE.search(re.sub(r"""(["']).*?\1|\s(-n|--name) +\S+""", "", rest)):
            cause = "this install line runs into a sentence, so its packages are unclear"
            clues.not_placed(cause, where, "Add those that it means under `pip`.")
            return
        if file := _CONDA_FILE.match(text):
            self._conda_file(Text.at(file[1].strip("\"'"), where))
        if pip:
            self._pip(command, list(arguments(rest, _PIP_VALUED)))
        elif conda:
            words = (value for option, value in arguments(rest, _CONDA_VALUED) if not option)
            self._reader.conda_list(Text.at(word, where) for word in words)
        elif setup := _SETUP.match(text):
            name = self._install(Text.at(setup[1] or ".", where))
            self._settings(command, [name], re.findall(r"(?<!\S)--[^\s`]+", setup[2]))
        elif setting := _PIP_CONFIG.match(text):
            self._reader.index("extra-index-url", Text.at(setting[1].strip("\"'"), where))
        elif apt := _APT.match(text):
            clues.add_system([word.partition("=")[0] for _, word in arguments(apt[1], ())], where)
        elif script := _SCRIPT.match(text):
            self._script(self._shell.path(script[1], where.file))
        elif image := _IMAGE.match(text):
            clues.add_cuda(image[2], where)
            if image[1]:
                clues.add_version("torch", Text.at(image[1], where))
        elif image := _PYTHON_IMAGE.match(text):
            clues.add_version("python", Text.at(image[1], where))
        elif is_code and _ANY_INSTALL.search(text) and not re.match(r"#|echo\b|.*`", text):
            cause = f"this install command cannot be read: {redact(text)}"
            clues.not_placed(cause, where, "Add the packages that it means under `pip`.")

    def _pip(self, command: ShellCommand, given: list[tuple[str, str]]) -> None:
        reader, added, options = self._reader, [], []
        variables = self._shell.exported | command.variables
        for variable, kind in _INDEX_VARIABLES.items():
            for address in variables.get(variable, "").split():
                reader.index(kind, Text.at(address, command.where))
        for option, value in given:
            word = Text.at(value, command.where)
            if option in _BUILD_OPTIONS:
                options += re.sub(r"^--(build|global)-option=", "", value).split()
            elif option in FILE_OPTIONS:
                path = self._shell.path(value, command.where.file)
                if not self._shell.clone_at(path):  # that project's build reads its own list
                    found = path in reader.repository.files
                    reader.option(option, Text.at(path, word.where) if found else word)
            elif option in INDEX_OPTIONS:
                # On a command line, even --index-url holds for that command's packages only.
                is_page = INDEX_OPTIONS[option] == "find-links"
                reader.index("find-links" if is_page else "extra-index-url", word)
                if not command.is_one_of_several:
                    reader.clues.add_cuda(cuda_in(word), command.where)
            elif option:
                if not command.is_one_of_several:
                    reader.option(option, word)
            elif re.fullmatch(r"[^=]*\*[^=]*", value) and self._shell.clone_at(self._shell.folder):
                continue  # the wheel that the clone's build wrote
            elif is_path(value) or self._is_project(value):
                added.append(self._install(word))
            else:
                added.append(reader.package(word, any_version=command.is_one_of_several))
        self._settings(command, added, options)

    def _is_project(self, word: str) -> bool:
        """pip takes a bare name for a folder only after -e, and so do notes."""
        return self._reader.repository.is_installable(word) and not known_package(word)

    def _settings(self, command: ShellCommand, added: list[str | None], options: list[str]) -> None:
        clues = self._reader.clues
        for name in filter(None, added):
            is_built = name in clues.dependencies and clues.dependencies[name].origin
            exported = self._shell.exported if is_built else {}
            lasting = {k: value for k, value in exported.items() if re.search("CUDA|BUILD", k)}
            carry_over(clues, name, options, lasting | command.variables, command.where)

    def _install(self, written: Text) -> str | None:
        """Add a project in the current folder, or below it."""
        place, bracket, extras = written.partition("[")
        path = self._shell.path(place, written.where.file)
        if found := self._shell.clone_at(path):
            clone, subdir = found
            is_known = known_package(name_at(clone.address))
            if clone.may_be_own and not (subdir or clone.rev or is_known):
                clone.is_own = self._reader.repository.is_installable(".")
            if clone.is_own:
                return self._reader.local(Text.at(f".{bracket}{extras}", written.where))
            return None if written.endswith(".whl") else self._add_clone(clone, subdir)
        is_here = self._reader.repository.has(path) or written in (".", "./")
        return self._reader.local(
            Text.at(path + bracket + extras, written.where) if is_here else written
        )

    def _add_clone(self, clone: Clone, subdir: str | None) -> str | None:
        clone.is_installed, clues, where = True, self._reader.clues, clone.where
        try:
            rev = clone.rev and origins.rev(Text.at(clone.rev, where))
            origin = replace(origins.repository(clone.address), rev=rev, subdir=subdir)
        except InputError as error:
            clues.not_placed(error.cause, where)
            return None
        return clues.add(Dependency(name_at(clone.address, subdir), where, origin=origin))

    def _conda_file(self, written: Text) -> None:
        reader, path = self._reader, self._shell.path(written, written.where.file)
        if path not in reader.repository.files:
            reader.clues.not_placed(f"{path} is not in the folder", written.where)
        elif path.endswith((".yml", ".yaml")):
            reader.try_reading(manifests.read_environment, path)
        else:
            reader.file(path, for_conda=True)

    def _script(self, path: str) -> None:
        reader = self._reader
        is_new = path in reader.repository.files and path not in reader.seen | self._main.seen
        is_others = reader is self._aside and reader.repository.vendored_in(path)
        if is_new and not is_others and _INSTALLS.search(posixpath.basename(path)):
            reader.seen.add(path)
            inner = Instructions(reader, self._aside, self._shell.folder)
            inner.read(lines_of_script(reader.repository, path))
