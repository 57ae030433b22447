"""Carry an install command's options and variables over to the package that it builds."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from envbuild.core.errors import Location
from envbuild.init.clues import Clues
from envbuild.knowledge.catalog.search import known_package

# envbuild sets these for the target, or they say nothing of what is built.
_OWN_VARIABLES = re.compile(
    r".*(ARCH|PATH|HOME|DIR|ROOT|JOBS|PROXY|proxy|DEVICES|TOKEN|SECRET|PASSW|KEY).*"
    r"|CC|CXX|CUDAHOSTCXX|PIP_.*|FORCE_CUDA|DEBIAN_.*|PYTHON.*|NVIDIA_.*|LANG|LC_.*|TZ|SHELL"
)
_IS_SWITCH = re.compile(r"(?i)[01]|true|false|on|off|yes|no")
_PLACING = ("--user", "--inplace", "--force", "--prefix", "--install-dir", "--no-deps", "--verbose")


def carry_over(
    clues: Clues, name: str, options: Sequence[str], variables: Mapping[str, str], where: Location
) -> None:
    """Only switches are carried: a path or a shell's variable is one of its author's machine."""
    options = [one for one in options if one.partition("=")[0] not in _PLACING]
    variables = {k: value for k, value in variables.items() if not _OWN_VARIABLES.fullmatch(k)}
    dependency = clues.dependencies.get(name)
    env, arguments = {}, []
    if dependency and dependency.origin and not dependency.origin.address.endswith(".whl"):
        env = {k: value for k, value in variables.items() if _IS_SWITCH.fullmatch(value)}
        arguments = [one for one in options if re.fullmatch(r"--[\w-]+(=[\w.,+-]+)?", one)]
        clues.dependencies[name] = replace(
            dependency,
            env={**env, **dependency.env},
            arguments=dependency.arguments or tuple(arguments),
        )
    known = known_package(name)
    usual = [word for words in known.arguments.values() for word in words] if known else []
    lost = [one for one in options if one not in (*arguments, *usual)]
    lost += [variable for variable in variables if variable not in env]
    if lost and dependency:
        cause = f"the build settings {', '.join(lost)} were not carried over to {name}"
        clues.not_placed(cause, where, "If it needs them, add `arguments` or `env` to its entry.")
