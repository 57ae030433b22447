"""Carry an install command's options and variables over to the package that it builds."""

import re
from dataclasses import replace

from envbuild.core.errors import Location
from envbuild.init.claims import BuildSettings
from envbuild.init.observations import Observation, not_placed
from envbuild.knowledge.catalog.search import known_package
from envbuild.solve.recipe.dependencies import Dependency

# envbuild sets these for the target, or they say nothing of what is built.
_IGNORED_VARIABLES = re.compile(
    r".*(ARCH|PATH|HOME|DIR|ROOT|JOBS|PROXY|proxy|DEVICES|TOKEN|SECRET|PASSW|KEY).*"
    r"|CC|CXX|CUDAHOSTCXX|PIP_.*|FORCE_CUDA|DEBIAN_.*|PYTHON.*|NVIDIA_.*|LANG|LC_.*|TZ|SHELL"
)
# These only say where and how to install.
_IGNORED_OPTIONS = (
    *("--user", "--inplace", "--force", "--prefix"),
    *("--install-dir", "--no-deps", "--verbose"),
)
_SWITCH_VALUE = re.compile(r"(?i)[01]|true|false|on|off|yes|no")
_PLAIN_OPTION = re.compile(r"--[\w-]+(=[\w.,+-]+)?")


def with_build_settings(
    dependency: Dependency, settings: BuildSettings, where: Location
) -> tuple[Dependency, list[Observation]]:
    """Return the package with the settings that a recipe can hold, and a report of the others.

    Only switches are carried over. A path or a shell's variable belongs to its author's machine.
    """
    options = [text for text in settings.options if text.partition("=")[0] not in _IGNORED_OPTIONS]
    variables = _variables_for(dependency, settings)

    kept_options, kept_variables = [], {}
    if dependency.origin and not dependency.origin.address.endswith(".whl"):
        kept_options = [option for option in options if _PLAIN_OPTION.fullmatch(option)]
        for name, value in variables.items():
            if _SWITCH_VALUE.fullmatch(value):
                kept_variables[name] = value
        dependency = replace(
            dependency,
            env={**kept_variables, **dependency.env},
            arguments=dependency.arguments or tuple(kept_options),
        )

    given_anyway = [*kept_options, *_options_in_catalog(dependency.name)]
    lost = [option for option in options if option not in given_anyway]
    lost += [name for name in variables if name not in kept_variables]
    if not lost:
        return dependency, []
    cause = f"the build settings {', '.join(lost)} were not carried over to {dependency.name}"
    fix = "If it needs them, add `arguments` or `env` to its entry."
    return dependency, [not_placed(cause, where, fix)]


def _variables_for(dependency: Dependency, settings: BuildSettings) -> dict[str, str]:
    """Return the command's own variables, and the exported ones that seem meant for a build."""
    variables = {}
    if dependency.origin:
        for name, value in settings.exported.items():
            if "CUDA" in name or "BUILD" in name:
                variables[name] = value
    variables.update(settings.variables)
    return {name: variables[name] for name in variables if not _IGNORED_VARIABLES.fullmatch(name)}


def _options_in_catalog(name: str) -> list[str]:
    options: list[str] = []
    if known := known_package(name):
        for arguments in known.arguments.values():
            options += arguments
    return options
