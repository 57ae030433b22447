"""Ask uv, under the user's pip settings, which uv does not read by itself."""

import os
import subprocess
import sys
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from uv import find_uv_bin

from envbuild.core.errors import EnvbuildError
from envbuild.store.place import cache_root
from envbuild.store.settings import Mirrors, torch_mirror

_KEPT = ("UV_HTTP_", "UV_CONCURRENT_", "UV_KEYRING_")


class Unresolved(EnvbuildError):
    """uv found no answer."""


def _fix_for(complaint: str) -> str:
    if "Failed to build" in complaint:
        return "List a package that compiles under `packages`, as NAME: {sdist: VERSION}."
    if "No solution found" in complaint:
        return "Correct the name, or loosen the versions, in the recipe."
    return "Check the network and pip's index-url."


def compile_requirements(requirements: Iterable[str], mirrors: Mirrors, *flags: str | Path) -> str:
    """The output of `uv pip compile`. Addresses may hold passwords, so none is an argument."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("UV_") or name.startswith(_KEPT)
    }
    variables |= mirrors.transport.variables()
    variables["UV_INSECURE_HOST"] = " ".join(mirrors.transport.trusted_hosts)
    if mirrors.urls:
        variables |= {"UV_DEFAULT_INDEX": mirrors.urls[0], "UV_INDEX": " ".join(mirrors.urls[1:])}
    result = subprocess.run(
        [
            *(find_uv_bin(), "pip", "compile", "-", "--quiet", "--no-header", "--color=never"),
            *("--no-config", "--system-certs", "--no-python-downloads"),
            *("--python", sys.executable, "--cache-dir", cache_root() / "uv"),
            # An extra index goes first, but its old copy of a common package hides nothing.
            "--index-strategy=unsafe-first-match",
            *flags,
        ],
        input="\n".join(sorted(requirements)),  # the order can change the result
        capture_output=True,
        text=True,
        env={name: value for name, value in variables.items() if value},
    )
    if result.returncode:
        complaint = "\n  ".join(result.stderr.strip().splitlines()[:25])
        raise Unresolved(f"the pip packages cannot be locked:\n  {complaint}", _fix_for(complaint))
    return result.stdout


def list_files(pins: Iterable[str], mirrors: Mirrors, *flags: str | Path) -> list[dict[str, Any]]:
    """The `packages` of a pylock.toml for these requirements alone."""
    text = compile_requirements(pins, mirrors, "--no-deps", "--format=pylock.toml", *flags)
    return list(tomllib.loads(text).get("packages", []))


def file_name(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


def torch_wheel_urls(pin: str, build: str, python: str) -> list[str]:
    """Where PyTorch's own index keeps a release's wheels."""
    flags = (f"--torch-backend={build}", f"--python-version={python}", "--python-platform=linux")
    packages = list_files([pin], torch_mirror(build), *flags)
    return [wheel["url"] for package in packages for wheel in package.get("wheels", [])]
