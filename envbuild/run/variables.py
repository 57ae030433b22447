"""Which of the user's variables reach a command."""

import os
import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from envbuild.core.errors import InputError
from envbuild.core.events import warn
from envbuild.core.secrets import is_secret

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# These describe this machine's shell, desktop, compilers and Pythons, and would mislead elsewhere.
_OF_THE_HOST = re.compile(
    r"""_.*|PATH|HOME|(OLD)?PWD|SHELL|SHLVL|HOSTNAME|USERNAME|MAIL|TMP|TMPDIR|TEMP|LANG(UAGE)?|LC_.*
    |TERM.*|TMUX.*|STY|PS\d|PROMPT_COMMAND|(BASH_)?ENV|HIST[A-Z]+|LESS(OPEN|CLOSE)|(GIT_)?PAGER
    |(GIT_)?EDITOR|VISUAL|BROWSER|GIT_(ASKPASS|EXEC_PATH|SSH.*)|(WAYLAND_)?DISPLAY|XAUTHORITY
    |(XDG|DBUS|SSH|GPG|GNOME|QT|VSCODE|DOCKER|NVIDIA|ENVBUILD|LMOD|CONDA|MAMBA|PYENV|LD|CMAKE)_.*
    |VIRTUAL_ENV.*|PYTHON(HOME|USERBASE|NOUSERSITE|STARTUP)|CUDA_(HOME|PATH|ROOT)|JAVA_HOME
    |PIP_(CONFIG_FILE|USER|PREFIX|TARGET|REQUIRE_VIRTUALENV)|(DEBUG_)?(C|CXX|CPP|LD|F)FLAGS
    |CC|CXX|CPP|FC|GCC|GXX|LD|AR|AS|NM|RANLIB|STRIP|NVCC_.*|CUDAHOSTCXX
    |(C|LIBRARY_|C(PLUS)?_INCLUDE_|PKG_CONFIG_|MAN|INFO|MODULE)PATH""",
    re.VERBOSE,
)
# A program that gets one of these reads or writes at the path that it names.
_OF_STORAGE = re.compile(
    r"^(HF_|HUGGINGFACE_|TRANSFORMERS_|TORCH|TRITON_|WANDB_|PIP_|MPL|JUPYTER|IPYTHON)"
    r"|(^|_)(DATA(SETS?)?|CACHE|CKPT|CHECKPOINTS?|MODELS?|WEIGHTS|OUT(PUT)?|LOGS?)(DIR|ROOT|_|$)"
)


def given_variables(arguments: Iterable[str]) -> dict[str, str]:
    """Of `-e NAME=VALUE` and `-e NAME`."""
    variables = {}
    for argument in arguments:
        name, has_value, value = argument.partition("=")
        if not _NAME.fullmatch(name):
            raise InputError(f"-e: {name!r} cannot name a variable", "Write -e NAME=VALUE.")
        if not has_value and name not in os.environ:
            fix = f"Export it first, or write -e {name}=VALUE."
            raise InputError(f"-e {name}: your shell has no such variable", fix)
        variables[name] = value if has_value else os.environ[name]
    return variables


def _is_in(path: str, folders: Collection[Path]) -> bool:
    return any(map(Path(os.path.abspath(path)).is_relative_to, folders))


def _imports_from_elsewhere(search_path: str, folders: Collection[Path]) -> bool:
    return any("-packages" in one or not _is_in(one, folders) for one in search_path.split(":"))


def inherited_variables(
    handled: Collection[str], folders: Collection[Path], *, in_container: bool
) -> Mapping[str, str]:
    """The shell's variables that a command gets. Any that a user might miss is named."""
    passed, unsafe = {}, []
    for name, value in sorted(os.environ.items()):
        if name in handled or _OF_THE_HOST.fullmatch(name) or not _NAME.fullmatch(name):
            continue
        if name == "PYTHONPATH":
            is_held = _imports_from_elsewhere(value, folders)
        else:
            is_held = in_container and bool(value) and is_secret(name, value)
        names_storage = _OF_STORAGE.search(name) and os.path.isabs(value)
        if is_held:
            unsafe.append(name)
        elif in_container and names_storage and not _is_in(value, folders):
            folder = shlex.quote(os.path.dirname(value) if os.path.isfile(value) else value)
            warn(f"{name} is not passed on, as its path is not mounted; add `--data {folder}`")
        else:
            passed[name] = value
    if unsafe:
        warn(f"not passed on unless you name them with -e: {', '.join(unsafe)}")
    return passed
