"""Guess names from text: a package from a folder, address or module, and CUDA from a build tag."""

import re
from collections.abc import Iterable
from functools import cache

from envbuild.knowledge.catalog.search import known_packages
from envbuild.knowledge.compat.builds import CPU
from envbuild.knowledge.names.python import pip_name, providers
from envbuild.solve.recipe import origins

_GENERIC_FOLDERS = ("torch", "python", "pythonapi", "bindings", "src", "lib", "package")
_BUILD_SUFFIX = r"-(headless|gpu|cpu|cu\w+|full|lite|nightly|binary)"
_BUILD_TAG = re.compile(r"(?<![a-z])(?:cu|cuda)[_ ]?(\d{1,2}\.?\d)(?!\d)|(?<![a-z])(cpu)(?![a-z])")


def project_name(text: str) -> str:
    """Make a valid package name out of any text, such as a folder's name."""
    return pip_name(re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-") or "extension")


def name_at(address: str, subdir: str | None = None) -> str:
    """Guess the name of the package in a git repository.

    That is the name of its folder, unless the folder has a generic name such as bindings/torch.
    """
    if subdir:
        folder = project_name(subdir.rpartition("/")[2])
        if folder not in _GENERIC_FOLDERS:
            return folder
    repository = project_name(origins.name_in(address.partition("#")[0]))
    for known in known_packages().values():
        has_repository = known.kind != "shipped" and known.address
        if has_repository and project_name(origins.name_in(known.address)) == repository:
            return known.name
    return repository


def cuda_in(text: str) -> str | None:
    """Return the CUDA version, or "cpu", in a local version, a build string or an index's URL."""
    tag = _BUILD_TAG.search(text.lower())
    if tag is None:
        return None
    if tag[2]:
        return CPU
    digits = tag[1].replace(".", "")
    return f"{digits[:-1]}.{digits[-1]}"


def provider_among(module: str, packages: Iterable[str]) -> str | None:
    """Return which of these packages holds a top module, if any does.

    The exact name is best. Next comes a longer one: opencv-python-headless stands in for
    opencv-python, and roads-devkit holds roads. Last comes a similar one, as pyroads is to roads.
    """
    packages = list(packages)
    known = providers(module)
    exact_names = [*known, pip_name(module)]
    for package in packages:
        if package in exact_names:
            return package

    suffix = _BUILD_SUFFIX if known else "-.+"
    for exact_name in exact_names:
        for package in packages:
            if package.startswith(exact_name) and re.fullmatch(suffix, package[len(exact_name) :]):
                return package

    stem = _stem(module)
    if stem and not known:
        for package in packages:
            if _stem(package) == stem:
                return package
    return None


@cache
def _stem(name: str) -> str:
    """Strip a name of punctuation and of affixes such as "py" and "torch"."""
    letters = re.sub(r"[\W_]", "", name.lower())
    return re.sub(r"^(python|py)|(python|pytorch|torch|py)$", "", letters)
