"""Choose which of the user's variables reach a command."""

import os
import re
import shlex
from collections.abc import Collection, Iterable
from pathlib import Path

from envbuild.core.errors import InputError
from envbuild.core.events import note, some_of, warn
from envbuild.core.secrets import is_secret
from envbuild.store.settings import pip_variables

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# Libraries read these, so the project's own code need not name them.
_READ_BY_LIBRARIES = re.compile(
    r"""(CUDA|CUBLAS(LT)?|CUDNN|CUFFT|CUSOLVER|CUSPARSE|CUPY|NVIDIA|NVTE|NCCL|GLOO|UCX|FI|TP
    |(PY)?TORCH[A-Z]*|ATEN|TRITON|XFORMERS|FLASH_ATTENTION|SPCONV|CUMM|TCNN|(PY)?KEOPS|OPEN3D
    |OMP|GOMP|KMP|NVPL|MKL|MKLDNN|DNNL|ONEDNN|OPENBLAS|BLIS|TBB|NUMEXPR|NUMBA|NPY|RAYON|MALLOC
    |OPENCV|PYOPENGL|EGL|MUJOCO|TF|JAX|XLA|ORT|HF|HUGGINGFACE|TRANSFORMERS|TOKENIZERS|DIFFUSERS
    |SAFETENSORS|TIMM|ACCELERATE|DEEPSPEED|DS|PL|HYDRA|WANDB|TENSORBOARD|MLFLOW|TQDM|JUPYTER
    |PIP|SLURM|PBS|LSB|OMPI|PMIX?|PET)_.*
    |(PYTHON|IPYTHON|MPL).*|((LOCAL|GROUP|NODE|ROLE)_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)
    |MAX_JOBS|FORCE_CUDA|GOTO_NUM_THREADS|ENVBUILD_FAST_KERNELS|USER|LOGNAME|TZ|NO_COLOR""",
    re.VERBOSE,
)
# These describe this machine's folders, screen and compilers, and would mislead in a container.
_MACHINE_NAMES = re.compile(
    r"""PATH|HOME|PWD|SHELL|HOSTNAME|TMP|TMPDIR|TEMP|LANG(UAGE)?|LC_.*|(COLOR)?TERM|TERMINFO.*
    |LS_COLORS|(GIT_)?(PAGER|EDITOR)|VISUAL|BROWSER|(WAYLAND_)?DISPLAY|XAUTHORITY
    |(XDG|QT|LD|CMAKE|NVCC)_.*|NVIDIA_(VISIBLE_DEVICES|DRIVER_CAPABILITIES|REQUIRE_.*)|JAVA_HOME
    |PIP_CONFIG_FILE|(DEBUG_)?(C|CXX|CPP|LD|F)FLAGS|CC|CXX|CPP|FC|GCC|GXX|LD|AR|AS|NM|RANLIB|STRIP
    |CUDAHOSTCXX|(C|LIBRARY_|C(PLUS)?_INCLUDE_|PKG_CONFIG_|MAN|INFO)PATH""",
    re.VERBOSE,
)
# These belong to the user's shell, agents and other Pythons, and reach no command by themselves.
_SESSION_NAMES = re.compile(
    r"""_.*|OLDPWD|SHLVL|USERNAME|MAIL|TERM.+|TMUX.*|STY|PS\d|PROMPT_COMMAND|(BASH_)?ENV|HIST[A-Z]+
    |LESS.*|GIT_(ASKPASS|EXEC_PATH|SSH.*)|MODULE.*|LOADEDMODULES|DESKTOP_SESSION|MOTD_SHOWN
    |(DBUS|SSH|GPG|GNOME|GTK|VTE|SYSTEMD|VSCODE|DOCKER|LMOD|CONDA|MAMBA|PYENV|NVM)_.*|VIRTUAL_ENV.*
    |ENVBUILD_(?!FAST_KERNELS).*|PYTHON(HOME|USERBASE|NOUSERSITE|STARTUP)|CUDA_(HOME|PATH|ROOT)
    |PIP_(USER|PREFIX|TARGET|REQUIRE_VIRTUALENV)""",
    re.VERBOSE,
)
# A program that gets one of these reads or writes at the path that it names.
_STORAGE_NAMES = re.compile(
    r"^(HF_|HUGGINGFACE_|TRANSFORMERS_|TORCH|TRITON_|WANDB_|PIP_|MPL|JUPYTER|IPYTHON)"
    r"|(^|_)(DATA(SETS?)?|CACHE|CKPT|CHECKPOINTS?|MODELS?|WEIGHTS|OUT(PUT)?|LOGS?)(DIR|ROOT|_|$)"
)
_MOST_NAMED = 12


def given_variables(arguments: Iterable[str]) -> dict[str, str]:
    """Read `-e NAME=VALUE` and `-e NAME`. The value of a PIP_* name may come from pip.conf."""
    variables = {}
    for argument in arguments:
        name, has_value, value = argument.partition("=")
        if not _NAME.fullmatch(name):
            raise InputError(f"-e: {name!r} cannot name a variable", "Write -e NAME=VALUE.")
        if not has_value:
            value = _users_value(name)
        variables[name] = value
    return variables


def _users_value(name: str) -> str:
    """Return the value that `-e NAME` passes on."""
    known = dict(os.environ)
    if name.startswith("PIP_"):
        known.update(pip_variables())
    if name not in known:
        fix = f"Export it first, or write -e {name}=VALUE."
        raise InputError(f"-e {name}: your shell has no such variable", fix)
    return known[name]


def machine_variables() -> dict[str, str]:
    """Return what a command needs to know of this machine when it runs with no container."""
    return {
        name: value
        for name, value in os.environ.items()
        if _MACHINE_NAMES.fullmatch(name) and not is_secret(name, value)
    }


def _is_in(path: str, folders: Collection[Path]) -> bool:
    absolute = Path(os.path.abspath(path))
    return any(absolute.is_relative_to(folder) for folder in folders)


def _imports_from_elsewhere(search_path: str, folders: Collection[Path]) -> bool:
    """Return whether a PYTHONPATH names another environment, or leaves the command's folders."""
    entries = search_path.split(":")
    return any("-packages" in entry or not _is_in(entry, folders) for entry in entries)


def inherited_variables(
    handled: Collection[str],
    mentioned: Collection[str],
    folders: Collection[Path],
    *,
    in_container: bool,
) -> dict[str, str]:
    """Return the shell's variables that a command gets, and name those that a user might miss.

    `handled` are set in another way. `mentioned` are the names in the code and the command.
    """
    passed = {}
    held_back = []
    unused = []
    for name, value in sorted(os.environ.items()):
        is_local = _MACHINE_NAMES.fullmatch(name) or _SESSION_NAMES.fullmatch(name)
        if name in handled or is_local or not _NAME.fullmatch(name):
            continue
        names_storage = _STORAGE_NAMES.search(name) and os.path.isabs(value)
        is_foreign_path = name == "PYTHONPATH" and _imports_from_elsewhere(value, folders)
        if not (_READ_BY_LIBRARIES.fullmatch(name) or name in mentioned):
            unused.append(name)
        elif is_secret(name, value) or is_foreign_path:
            held_back.append(name)
        elif in_container and names_storage and not _is_in(value, folders):
            folder = shlex.quote(os.path.dirname(value) if os.path.isfile(value) else value)
            warn(f"{name} is not passed on, as its path is not mounted; add `--data {folder}`")
        else:
            passed[name] = value
    if held_back:
        warn(f"not passed on unless you name them with -e: {', '.join(held_back)}")
    if unused:
        shown = some_of(unused, _MOST_NAMED)
        note(f"not passed on, as neither the code nor -e names them: {shown}")
    return passed
