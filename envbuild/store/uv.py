"""Ask uv, under the user's pip settings, which uv does not read by itself."""

import math
import os
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from uv import find_uv_bin

from envbuild.core.errors import EnvbuildError
from envbuild.core.files import key_of, write_whole
from envbuild.core.processes import run_program
from envbuild.core.secrets import redact
from envbuild.store.place import cache_root
from envbuild.store.settings import Mirrors, timeout, torch_mirror

# These are the only settings of uv that are taken from the environment.
_KEPT_VARIABLES = ("UV_HTTP_", "UV_CONCURRENT_", "UV_KEYRING_")
_NETWORK_FAULT = re.compile("Failed to (fetch|download|read)|Request failed|timed out")
_REFUSES_TORCH = re.compile(r"all versions of ([\w.-]+) depend on torch[<>=]")
_MOST_ERROR_LINES = 25


class Unresolved(EnvbuildError):
    """This error means that a solver found no answer."""

    # This is what uv itself said, with secrets masked. It is empty for other solvers.
    output: str = ""


def _failure(complaint: str) -> EnvbuildError:
    """Turn uv's complaint into an error. Only `Unresolved` invites a try with other versions."""
    cause = f"the pip packages cannot be locked:\n  {complaint}"
    if "Failed to build" in complaint:
        fix = "List a package that compiles under `packages`, as NAME: {sdist: VERSION}."
    elif refusing := _REFUSES_TORCH.search(" ".join(complaint.split())):
        fix = (
            f"No release of {refusing[1]} accepts this torch. To build one without that bound, "
            f"list it under `packages`, as {refusing[1]}: {{sdist: VERSION}}."
        )
    elif "No solution found" in complaint:
        fix = "Correct the name, or loosen the versions, in the recipe."
    else:
        fix = "Check the network and pip's index-url."
        if _NETWORK_FAULT.search(complaint):
            return EnvbuildError(cause, fix)
    error = Unresolved(cause, fix)
    error.output = redact(complaint)
    return error


def _python_that_builds_nothing() -> Path:
    """Return a stand-in for Python that answers uv's questions about it, and runs nothing else.

    uv's own --no-build will not do: it hides every release that has no wheel, so the solver
    would quietly move to older versions. With the stand-in, uv stops at such a release and names
    it, and envbuild learns its needs in the sandbox.
    """
    script = (
        "#!/bin/sh\n"
        'case "$*" in *get_interpreter_info*) ;; *) exit 1 ;; esac\n'
        f'PYTHONEXECUTABLE="$0" exec {shlex.quote(os.path.realpath(sys.executable))} "$@"\n'
    )
    path = cache_root() / "uv" / f"no-builds-{key_of(script)[:16]}" / "python"
    if not os.access(path, os.X_OK):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, script)
        path.chmod(0o755)
    return path


def compile_requirements(requirements: Iterable[str], mirrors: Mirrors, *flags: str | Path) -> str:
    """Return the output of `uv pip compile`. It runs no package's code."""
    return _run_uv_pip(["compile", "-", "--no-header", *flags], requirements, mirrors)


def install_wheels(requirements: Sequence[str], mirrors: Mirrors, folder: Path) -> None:
    """Unpack wheels for envbuild's own Python into a folder."""
    if requirements:
        # Copies, because a link would let whoever writes in the folder change uv's cache.
        flags = ("--only-binary=:all:", "--link-mode=copy", f"--target={folder}")
        _run_uv_pip(["install", "--requirements=-", *flags], requirements, mirrors)


def _environment(mirrors: Mirrors) -> dict[str, str]:
    """Return uv's variables. Addresses may hold passwords, so they go here, not in arguments."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("UV_") or name.startswith(_KEPT_VARIABLES)
    }
    variables |= mirrors.transport.variables()
    variables["UV_NO_WRAP"] = "1"  # half an address could not be masked
    variables["UV_INSECURE_HOST"] = " ".join(mirrors.transport.trusted_hosts)
    if seconds := timeout(default=0):
        variables.setdefault("UV_HTTP_TIMEOUT", str(math.ceil(seconds)))
    if mirrors.urls:
        variables["UV_DEFAULT_INDEX"] = mirrors.urls[0]
        variables["UV_INDEX"] = " ".join(mirrors.urls[1:])
    return {name: value for name, value in variables.items() if value}


def _run_uv_pip(
    arguments: Sequence[str | Path], requirements: Iterable[str], mirrors: Mirrors
) -> str:
    """Run `uv pip` with the requirements as its input, and return its output."""
    result = run_program(
        [
            *(find_uv_bin(), "pip", *arguments, "--quiet", "--color=never"),
            *("--no-config", "--system-certs", "--no-python-downloads"),
            *("--python", _python_that_builds_nothing(), "--no-build-isolation"),
            *("--cache-dir", cache_root() / "uv"),
            # An extra index goes first, but its old copy of a common package hides nothing.
            "--index-strategy=unsafe-first-match",
        ],
        stdin="\n".join(sorted(requirements)),  # the order can change the result
        env=_environment(mirrors),
    )
    if result.returncode:
        raise _failure("\n  ".join(result.stderr.strip().splitlines()[:_MOST_ERROR_LINES]))
    return result.stdout


def pins_in(output: str) -> dict[str, str]:
    """Return the version of each package in the output of `uv pip compile`."""
    return dict(re.findall(r"^([\w.-]+)==(\S+)", output, re.MULTILINE))


def file_name(url: str) -> str:
    """Return the name of the file at an address."""
    return unquote(urlsplit(url).path.rpartition("/")[2])


def torch_releases(pins: Iterable[str], build: str, *target: str) -> tuple[dict[str, str], Mirrors]:
    """Return the versions that one build of PyTorch's index has for `pins`, and its address.

    `target` holds uv's flags for the Python and the platform.
    """
    mirrors = torch_mirror(build)
    flags = ["--no-deps", "--only-binary=:all:"]
    if not mirrors.urls:  # uv knows PyTorch's own index, and can say where that is
        flags += [f"--torch-backend={build}", "--emit-index-annotation"]
    output = compile_requirements(pins, mirrors, *flags, *target)
    indexes_used = re.findall(r"# from (\S+?)/?$", output, re.MULTILINE)
    urls = mirrors.urls or tuple(dict.fromkeys(indexes_used))
    return pins_in(output), Mirrors(urls, mirrors.transport)
