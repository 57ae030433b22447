"""Read the install commands of documents, shell scripts and Dockerfiles."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from envbuild.core.document import Text
from envbuild.core.errors import InputError, Location
from envbuild.core.secrets import mask_argument, mask_command
from envbuild.init.claims import (
    BuildSettings,
    Claim,
    ImageVariable,
    StatedVersion,
    Trust,
    Wanted,
    WantedFromApt,
    about_package,
    reported,
    with_trust,
)
from envbuild.init.naming import name_at
from envbuild.init.observations import not_placed
from envbuild.init.readers.conda import conda_claims
from envbuild.init.readers.documents import Topic, documents_of
from envbuild.init.readers.files_read import FilesRead
from envbuild.init.readers.install_order import ScriptInstalls, code_before_prose
from envbuild.init.readers.package_files import conda_file_claims
from envbuild.init.readers.requirements import (
    FILE_OPTIONS,
    INDEX_OPTIONS,
    index_claims,
    is_path,
    option_claims,
    path_claims,
    requirement_claims,
)
from envbuild.init.readers.shell_state import Clone, ShellState
from envbuild.init.readers.versions import cuda_claims, version_claim
from envbuild.init.repository import Repository
from envbuild.knowledge.catalog.search import known_package
from envbuild.solve.recipe import origins
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.source.dockerfile import commands_of_dockerfile, docker_variables
from envbuild.source.shell import ShellCommand, arguments, commands_in, commands_of_script

_INSTALL_SCRIPTS = r"(scripts?/|docker/)?(dockerfile|(install|setup|env|requirements)[\w-]*\.sh)"
# A script that a command runs is followed only if its name has one of these.
_INSTALLING_NAME = re.compile(r"(?i)install|setup|env|build|compile|make|req|dep|init")
_OTHER_SYSTEM = re.compile(r"(?i)\b(hip|rocm|darwin|msys|mingw|xpu)\b")

_PIP = re.compile(
    r"(?:(?:conda +run +(?:-n|--name) +\S+ +)?"
    r"(?:python[\d.]* -m |uv )?pip[\d.]* +(?:-[\w-]+ +)*install"
    r"|mim +install|(?:poetry|uv|pdm) +add)\b(.*)"
)
_PIP_CONFIG = re.compile(r"pip[\d.]* +config +set +\w+\.(?:extra-)?index-url +(\S+)")
_CONDA = re.compile(r"(?:conda|mamba|micromamba) +(?:install|create)\b(.*)")
_CONDA_FILE = re.compile(r"(?:conda|mamba|micromamba) +(?:env +)?\w+ .*?(?:-f|--file)[ =]+(\S+)")
_APT = re.compile(r"apt(?:-get)? +(?:-\w+ +)*install\b(.*)")
_SETUP_PY = re.compile(r"python[\d.]* +(\S*/)?setup\.py +(.*\b(?:install|develop|build|bdist).*)")
_RUNS_SCRIPT = re.compile(r"(?:(?:bash|sh|source|\.) +(?:-\w+ +)*|(?=\./))(\S+\.sh)\b")
_CUDA_IMAGE = re.compile(r"FROM\s.*?(?:pytorch:(?P<torch>[\d.]+)-cuda|cuda:)(?P<cuda>\d+\.\d)")
_PYTHON_IMAGE = re.compile(r"FROM\s+(?:\S+/)?python:(3\.\d+)")
_ANY_INSTALL = re.compile(r"\b(?:pip[\d.]*|conda|mamba)\W+(?:\S+ +){0,3}install\W+[\w$]")
# As in `$PIP_INSTALL numpy`.
_INSTALL_THROUGH_VARIABLE = re.compile(r"\$\{?(PIP|CONDA)\w*\}? +[\w-]")
_COMMON_WORD = re.compile(
    r"(?i)\s(a|an|and|are|be|before|can|first|for|from|if|in|is|it|of|on|or|the|then|this|to|will"
    r"|with|you|your|all)(?=[\s,.:]|$)"
)
# A command that a sentence warns against.
_WARNED_AGAINST = re.compile(
    r"(?i)(?:\b(?:do|should|must)[ *_]*n[o'\u2019]t|\bnever|\bavoid|\bno need to|\binstead of"
    r"|\brather than)[ *_]*(?:(?:just|simply|directly) +)?"
    r"(?:(?:run|running|use|using|do|call|execute|install (?:it )?(?:with|via|by))[ *_:]*)?`[^`]+`"
)
_INSTALLS_NOTHING = re.compile(r"\s(?:--dry-run|--help|-h)(?!\S)")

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
# The options that take a value, which must not be mistaken for a package.
_PIP_OPTIONS = (
    *(*FILE_OPTIONS, *INDEX_OPTIONS, *_BUILD_OPTIONS),
    *("-t", "--target", "--prefix", "--trusted-host", "--no-binary", "--only-binary", "--proxy"),
    *("--timeout", "--default-timeout", "--cache-dir"),
)
_CONDA_OPTIONS = ("-n", "--name", "-c", "--channel", "-p", "--prefix", "--file", "-f", "--clone")


def read_commands_of_documents(repository: Repository, earlier: Sequence[Claim]) -> Iterator[Claim]:
    """Read the commands in the README and its linked pages, and the files that they name."""
    documents = documents_of(repository)
    main_topics = {Topic.INSTALLING}
    # Where the authors have a section for installing, what they install elsewhere is optional.
    if not any(document.has_install_section for document in documents):
        main_topics.add(Topic.UNKNOWN)

    files_read = FilesRead.by(earlier)
    for document in documents:
        reader = _CommandReader(ShellState(repository), files_read)
        claims = []
        for line in document.lines:
            trust = Trust.MAIN if line.topic in main_topics else Trust.OPTIONAL
            for command in commands_in(
                Text.at(_WARNED_AGAINST.sub("", line.text), line.text.where)
            ):
                for claim in reader.read(command, trust, is_code=line.is_code):
                    claims.append((claim, line.is_code))
        yield from code_before_prose(claims)
        yield from reader.uninstalled_clones()


def read_install_scripts(repository: Repository, earlier: Sequence[Claim]) -> Iterator[Claim]:
    """Read the Dockerfiles and install scripts that no document runs."""
    files_read = FilesRead.by(earlier)
    for name in sorted(repository.matching(_INSTALL_SCRIPTS), key=len):
        if name not in files_read:
            yield from script_claims(name, ShellState(repository), files_read)


def script_claims(
    name: str, shell: ShellState, files_read: FilesRead, *, is_sourced: bool = False
) -> Iterator[Claim]:
    """Read a script or a Dockerfile, without its branches for other systems."""
    text = shell.repository.read(name)
    if name.lower().endswith(".sh"):
        commands = commands_of_script(name, text, is_sourced=is_sourced)
    else:
        commands = commands_of_dockerfile(name, text)
    reader, installs = _CommandReader(shell, files_read), ScriptInstalls()
    for command in commands:
        if not any(_tests_for_other_system(condition) for condition in command.conditions):
            installs.add(command, list(reader.read(command, files_read.trust, is_code=True)))
    yield from installs.claims()
    yield from reader.uninstalled_clones()


def _tests_for_other_system(condition: str) -> bool:
    return "!=" not in condition and _OTHER_SYSTEM.search(condition) is not None


def _looks_like_install(command: str) -> bool:
    """Return whether a command seems to install packages, and does not only speak of that."""
    if re.match(r"#|echo\b|.*`", command):
        return False
    return bool(_ANY_INSTALL.search(command) or _INSTALL_THROUGH_VARIABLE.match(command))


def _runs_into_sentence(text: str) -> bool:
    """Return whether a command's arguments hold an English word, as in "einops and then train".

    Anyone may own a package that is named like such a word, so the command installs nothing.
    """
    without_quotes_and_names = re.sub(r"""(["']).*?\1|\s(-n|--name) +\S+""", "", text)
    return _COMMON_WORD.search(without_quotes_and_names) is not None


def _without_secrets(options: str) -> str:
    """Mask the secrets in a build's options. `--token X` becomes the one word `--token=***`."""
    words = [mask_argument(word) for word in mask_command(options).split()]
    return " ".join(words).replace(" ***", "=***")


def _clone_claim(clone: Clone, subdir: str | None, build: BuildSettings | None = None) -> Claim:
    """Claim a cloned repository as a package."""
    where = clone.address.where
    try:
        rev = origins.rev(Text.at(clone.rev, where)) if clone.rev else None
        origin = replace(origins.repository(clone.address), rev=rev, subdir=subdir)
    except InputError as error:
        return reported(not_placed(error.cause, where))
    dependency = Dependency(name_at(clone.address, subdir), where, origin=origin)
    return about_package(Wanted(dependency, build=build))


class _CommandReader:
    """Turns the commands of one file into claims, in order."""

    def __init__(self, shell: ShellState, files_read: FilesRead) -> None:
        self._repository = shell.repository
        self._shell = shell
        self._files_read = files_read

    def read(self, command: ShellCommand, trust: Trust, *, is_code: bool) -> Iterator[Claim]:
        """Yield the claims of the next command."""
        if command.text.startswith("ENV "):
            for name, value in docker_variables(command.text).items():
                yield Claim(name, ImageVariable(value), command.where, trust)
        if not self._shell.follow(command, trust):
            self._files_read = self._files_read.at(trust)
            yield from with_trust(self._command(command, is_code=is_code), trust)

    def uninstalled_clones(self) -> Iterator[Claim]:
        """Claim the known packages that were cloned and never installed, and report the others."""
        for index, clone in enumerate(self._shell.all_clones):
            if clone.is_installed or clone.is_own:
                continue
            if known_package(name_at(clone.address)):
                yield replace(_clone_claim(clone, None), trust=clone.trust)
            elif index > 0:  # the first is taken to be this repository, under another name
                fix = "If it is a package, add `NAME: {git: URL}` under `packages`."
                observation = not_placed(f"{clone.address} is cloned", clone.address.where, fix)
                yield replace(reported(observation), trust=clone.trust)

    def _command(self, command: ShellCommand, *, is_code: bool) -> Iterator[Claim]:
        """Yield the claims of a command. One that installs and is not understood is reported."""
        text, where = command.text, command.where
        pip, conda = _PIP.match(text), _CONDA.match(text)
        install = pip or conda
        if (install or _CONDA_FILE.match(text)) and _INSTALLS_NOTHING.search(text):
            return
        if install and _runs_into_sentence(install[1]):
            cause = "this install line runs into a sentence, so its packages are unclear"
            yield reported(not_placed(cause, where, "Add those that it means under `pip`."))
            return
        if conda_file := _CONDA_FILE.match(text):
            yield from self._conda_file(conda_file[1].strip("\"'"), where)

        if pip:
            yield from self._pip_install(command, pip[1])
        elif conda:
            words = [word for option, word in arguments(conda[1], _CONDA_OPTIONS) if not option]
            yield from conda_claims(Text.at(word, where) for word in words)
        elif setup := _SETUP_PY.match(text):
            options = re.findall(r"(?<!\S)--[^\s`]+", _without_secrets(setup[2]))
            build = self._build_settings(command, options)
            yield from self._install_path(Text.at(setup[1] or ".", where), build)
        elif setting := _PIP_CONFIG.match(text):
            address = Text.at(setting[1].strip("\"'"), where)
            yield from index_claims(self._repository, "extra-index-url", address)
        elif apt := _APT.match(text):
            packages = tuple(word.partition("=")[0] for _, word in arguments(apt[1], ()))
            yield Claim("apt", WantedFromApt(packages), where)
        elif script := _RUNS_SCRIPT.match(text):
            path = self._shell.resolve(script[1], where.file)
            yield from self._script(path, is_sourced=text.startswith(("source ", ". ")))
        elif image := _CUDA_IMAGE.match(text):
            yield Claim("cuda", StatedVersion(image["cuda"]), where)
            if image["torch"]:
                yield version_claim("torch", Text.at(image["torch"], where))
        elif image := _PYTHON_IMAGE.match(text):
            yield version_claim("python", Text.at(image[1], where))
        elif is_code and _looks_like_install(text):
            cause = f"this install command cannot be read: {text}"
            yield reported(not_placed(cause, where, "Add the packages that it means under `pip`."))

    def _build_settings(self, command: ShellCommand, options: list[str]) -> BuildSettings:
        return BuildSettings(tuple(options), command.variables, dict(self._shell.exported))

    def _pip_install(self, command: ShellCommand, text: str) -> Iterator[Claim]:
        """Yield the claims of `pip install`. `text` is what follows those two words."""
        variables = self._shell.exported | command.variables
        for variable, kind in _INDEX_VARIABLES.items():
            for address in variables.get(variable, "").split():
                yield from index_claims(self._repository, kind, Text.at(address, command.where))

        given = list(arguments(text, _PIP_OPTIONS))
        build_options = []
        for option, value in given:
            if option in _BUILD_OPTIONS:
                build_options += re.sub(r"^--(build|global)-option=", "", value).split()
        build = self._build_settings(command, _without_secrets(" ".join(build_options)).split())

        for option, value in given:
            word = Text.at(value, command.where)
            if option in FILE_OPTIONS:
                yield from self._pip_file(option, word)
            elif option in INDEX_OPTIONS:
                # On a command line, even --index-url holds for that command's packages only.
                kind = "find-links" if INDEX_OPTIONS[option] == "find-links" else "extra-index-url"
                yield from index_claims(self._repository, kind, word)
                if not command.is_one_of_several:
                    yield from cuda_claims(word, word.where)
            elif not option:
                yield from self._pip_package(word, build, any_version=command.is_one_of_several)

    def _pip_file(self, option: str, written: Text) -> Iterator[Claim]:
        path = self._shell.resolve(written, written.where.file)
        if self._shell.clone_at(path):
            return  # that project's build reads its own requirements
        file = Text.at(path, written.where) if path in self._repository.files else written
        yield from option_claims(self._repository, option, file, self._files_read)

    def _pip_package(
        self, word: Text, build: BuildSettings, *, any_version: bool
    ) -> Iterator[Claim]:
        is_glob = re.fullmatch(r"[^=]*\*[^=]*", word)
        if is_glob and self._shell.clone_at(self._shell.folder):
            return  # the wheel that the clone's build wrote
        # READMEs also give a folder by its bare name, which pip takes only after -e.
        is_folder = self._repository.is_installable(word) and not known_package(word)
        if is_path(word) or is_folder:
            yield from self._install_path(word, build)
        else:
            yield from requirement_claims(self._repository, word, build, any_version=any_version)

    def _install_path(self, written: Text, build: BuildSettings) -> Iterator[Claim]:
        """Claim the project at a path, which may lie in the repository or in a clone."""
        repository, where = self._repository, written.where
        written_path, bracket, extras = written.partition("[")
        path = self._shell.resolve(written_path, where.file)
        place = self._shell.clone_at(path)
        if place is None:
            if repository.has(path) or written in (".", "./"):
                written = Text.at(f"{path}{bracket}{extras}", where)
            yield from path_claims(repository, written, build)
            return

        clone, subdir = place
        is_known = known_package(name_at(clone.address))
        if clone.may_be_own and not (subdir or clone.rev or is_known):
            clone.is_own = repository.is_installable(".")
        if clone.is_own:
            yield from path_claims(repository, Text.at(f".{bracket}{extras}", where), build)
        elif not written.endswith(".whl"):
            clone.is_installed = True
            yield _clone_claim(clone, subdir, build)

    def _conda_file(self, written: str, where: Location) -> Iterator[Claim]:
        path = self._shell.resolve(written, where.file)
        if path in self._repository.files:
            yield from conda_file_claims(self._repository, path, self._files_read)
        else:
            yield reported(not_placed(f"{path} is not in the folder", where))

    def _script(self, path: str, *, is_sourced: bool) -> Iterator[Claim]:
        """Follow a command into the install script that it runs."""
        repository, files_read = self._repository, self._files_read
        if path not in repository.files or path in files_read:
            return
        if files_read.trust < Trust.MAIN and repository.checkout.vendored_in(path):
            return
        if _INSTALLING_NAME.search(posixpath.basename(path)):
            yield files_read.add(path)
            shell = ShellState(repository, self._shell.folder)
            yield from script_claims(path, shell, files_read, is_sourced=is_sourced)
