"""Turn a source's locked settings into its build's variables and arguments."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from envbuild.build.toolchain.variables import Compilers, job_variables, thread_variables
from envbuild.core.errors import EnvbuildError
from envbuild.core.text import read
from envbuild.knowledge.compat.versions import EVERY, within
from envbuild.source.packaging.job import Job
from envbuild.source.packaging.metadata import setup_text

# Without it, a setup.py of flash-attn's family first looks for a wheel to download.
_FORCE_BUILD = re.compile(r"""["'](\w+_FORCE_BUILD)["']""")
# A source's `headers` are conda packages that are unpacked with the toolchain.
_HEADER_SEARCH = {
    "CPLUS_INCLUDE_PATH": "{toolchain}/include",
    "C_INCLUDE_PATH": "{toolchain}/include",
    "LIBRARY_PATH": "{toolchain}/lib",
    "CMAKE_PREFIX_PATH": "{toolchain}",
}
# git's own name for "no commit".
_NO_COMMIT = "0" * 40


def narrow_architectures(compilers: Compilers, job: Job) -> Compilers:
    """Return the compilers without the architectures that the source has no code for."""
    supported = []
    for architecture in compilers.architectures:
        if within(str(_sm_of(architecture)), job.source.sm or EVERY):
            supported.append(architecture)
    if compilers.architectures and not supported:
        cause = f"{job.name} cannot be compiled for {' '.join(compilers.architectures)}"
        raise EnvbuildError(cause, "Name a newer GPU under `gpus`.", job.where)
    return replace(compilers, architectures=tuple(supported))


def git_variables(job: Job, top: Path) -> dict[str, str]:
    """Return the variables that tell `inside/git.py` and setuptools-scm what is being built."""
    if (top / "PKG-INFO").exists():  # an sdist, which was made to be built without git
        return {"SOURCE_COMMIT": ""}
    variables = {"SOURCE_COMMIT": job.source.commit or _NO_COMMIT}
    # setuptools-scm reads the repository's tags, and stops the build if it finds no version.
    if b"fallback_version" not in setup_text(top):
        variables["SETUPTOOLS_SCM_PRETEND_VERSION"] = job.source.version or "0.0.0"
    return variables


def source_variables(
    job: Job, top: Path, compilers: Compilers, usual: Mapping[str, str]
) -> dict[str, str]:
    """Return the variables that this source adds to the `usual` ones of every build, or changes."""
    variables: dict[str, str] = {}
    if (top / "setup.py").is_file():
        variables |= dict.fromkeys(_FORCE_BUILD.findall(read(top / "setup.py").text), "TRUE")
    if job.source.job_memory:
        variables |= job_variables(job.source.job_memory << 30)
    elif "MAX_JOBS" not in job.env:  # whoever sets that is short of memory
        variables |= thread_variables(top)
    if job.source.headers:
        for name, folder in _HEADER_SEARCH.items():
            variables[name] = f"{usual[name]}:{folder}" if usual.get(name) else folder
    variables |= job.env
    return {name: _fill_placeholders(value, compilers) for name, value in variables.items()}


def backend_settings(arguments: Iterable[str], compilers: Compilers) -> dict[str, str | list[str]]:
    """Return the arguments as PEP 517's `config_settings`. An option is passed on to setup.py."""
    settings: dict[str, str | list[str]] = {}
    options = []
    for written in arguments:
        argument = _fill_placeholders(written, compilers)
        if argument.startswith("-"):
            options.append(argument)
        else:
            name, _, value = argument.partition("=")
            settings[name] = value
    if options:
        settings["--build-option"] = options
    return settings


def _fill_placeholders(text: str, compilers: Compilers) -> str:
    """Replace `{toolchain}`, `{sm}` and `{sm_families}`. Any other braces stay."""
    capabilities = [_sm_of(architecture) for architecture in compilers.architectures]
    families = sorted({sm // 10 * 10 for sm in capabilities})
    values = {
        "{toolchain}": compilers.sandbox.seen(compilers.toolchain) if compilers.toolchain else "",
        "{sm}": ";".join(map(str, capabilities)),
        "{sm_families}": ";".join(map(str, families)),
    }
    return re.sub(r"\{\w+\}", lambda match: values.get(match[0], match[0]), text)


def _sm_of(architecture: str) -> int:
    """Return 86 for "8.6" and for "8.6+PTX"."""
    return int(architecture.removesuffix("+PTX").replace(".", ""))
