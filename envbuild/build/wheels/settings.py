"""Turn a source's locked settings into its build's variables and arguments."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from envbuild.build.toolchain.variables import Compilers, jobs
from envbuild.core.errors import EnvbuildError
from envbuild.core.parallel import cores, free_memory
from envbuild.core.text import read
from envbuild.knowledge.compat.versions import EVERY, within
from envbuild.source.packaging.job import Job

# Without it, a setup.py of flash-attn's family first looks for a wheel to download.
_FORCE_BUILD = re.compile(r"""["'](\w+_FORCE_BUILD)["']""")


def _sm(architecture: str) -> int:
    return int(architecture.removesuffix("+PTX").replace(".", ""))


def for_source(compilers: Compilers, job: Job) -> Compilers:
    """Without the architectures that the source has no code for."""
    able = [one for one in compilers.architectures if within(str(_sm(one)), job.source.sm or EVERY)]
    if compilers.architectures and not able:
        cause = f"{job.name} cannot be compiled for {' '.join(compilers.architectures)}"
        raise EnvbuildError(cause, "Name a newer GPU under `gpus`.", job.where)
    return replace(compilers, architectures=tuple(able))


def _filled(text: str, compilers: Compilers) -> str:
    each = list(map(_sm, compilers.architectures))
    values = {
        "{toolchain}": compilers.sandbox.seen(compilers.toolchain) if compilers.toolchain else "",
        "{sm}": ";".join(map(str, each)),
        "{sm_families}": ";".join(map(str, sorted({sm // 10 * 10 for sm in each}))),
    }
    return re.sub(r"\{\w+\}", lambda found: values.get(found[0], found[0]), text)


def own_variables(
    job: Job, top: Path, compilers: Compilers, usual: dict[str, str]
) -> dict[str, str]:
    """To lay over the `usual` ones."""
    script = read(top / "setup.py").text if (top / "setup.py").is_file() else ""
    variables = dict.fromkeys(_FORCE_BUILD.findall(script), "TRUE")
    if gigabytes := job.source.job_memory:
        at_once = str(jobs(cores(), free_memory(), gigabytes << 30))
        variables |= {"MAX_JOBS": at_once, "CMAKE_BUILD_PARALLEL_LEVEL": at_once}
    if job.source.headers:
        places = {"CPLUS_INCLUDE_PATH": "/include", "C_INCLUDE_PATH": "/include"}
        for name, folder in (places | {"LIBRARY_PATH": "/lib", "CMAKE_PREFIX_PATH": ""}).items():
            variables[name] = ":".join(filter(None, [usual.get(name), "{toolchain}" + folder]))
    return {name: _filled(text, compilers) for name, text in (variables | job.env).items()}


def backend_settings(arguments: Iterable[str], compilers: Compilers) -> dict[str, str | list[str]]:
    """As PEP 517 passes them. An option goes on setup.py's command line."""
    words = [_filled(word, compilers) for word in arguments]
    options = [word for word in words if word.startswith("-")]
    pairs = (word.partition("=") for word in words if word not in options)
    settings: dict[str, str | list[str]] = {name: value for name, _, value in pairs}
    return settings | ({"--build-option": options} if options else {})
