"""Find the conda or Debian package of a C or C++ library, from any of the library's names."""

import re
from typing import Literal

from envbuild.knowledge.names.table import Library, name_table

# How a build names a library: by a header, by NAME in `-lNAME`, or by its CMake package.
NameKind = Literal["header", "link", "cmake"]


def find_library(kind: NameKind, name: str) -> Library | None:
    """Return the library that has this name, in any case of letters."""
    for library in name_table().libraries:
        pattern = getattr(library, kind)
        if pattern and re.fullmatch(pattern, name, re.IGNORECASE):
            return library
    return None


def debian_package_with(shared_library: str) -> str | None:
    """Return the Debian package that holds a file such as libSM.so.6."""
    link_name = shared_library.removeprefix("lib").partition(".so")[0]
    library = find_library("link", link_name)
    return library.apt if library and library.apt else None


def conda_headers_for_include(header: str) -> str | None:
    """Return the conda package to add to a build that includes a header such as Eigen/Dense."""
    library = find_library("header", header)
    return library.conda_headers if library and library.conda_headers else None


def conda_headers_for_debian(package: str) -> str | None:
    """Return the conda package that stands in for a Debian package such as libeigen3-dev."""
    for library in name_table().libraries:
        if library.conda_headers and package in (library.dev, *library.other_dev):
            return library.conda_headers
    return None


def runtime_debian_package(package: str) -> str | None:
    """Return Debian 12's name for a package that programs need as they run.

    For example, libgl1-mesa-glx is now libgl1. Return None for any other kind of package.
    """
    for library in name_table().libraries:
        if library.apt and package in (library.apt, *library.other_apt):
            return library.apt
    return None
