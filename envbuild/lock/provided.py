"""The Python distributions that conda packages provide, by their names on an index."""

from collections.abc import Iterable

from packaging.utils import canonicalize_name

from envbuild.lock.model import CondaPackage, Lock

_INDEX_NAMES = {
    "brotli-python": "brotli",
    "matplotlib-base": "matplotlib",
    "msgpack-python": "msgpack",
    "py-opencv": "opencv-python",
    "pytables": "tables",
    "python-graphviz": "graphviz",
    "python-tzdata": "tzdata",
    "python-xxhash": "xxhash",
    "pytorch": "torch",
    "pytorch_cluster": "torch-cluster",
    "pytorch_scatter": "torch-scatter",
    "pytorch_sparse": "torch-sparse",
    "pytorch_spline_conv": "torch-spline-conv",
    "seaborn-base": "seaborn",
    "tiny-cuda-nn": "tinycudann",
}
_CONDA_NAMES = {on_index: on_conda for on_conda, on_index in _INDEX_NAMES.items()}
# Programs and data whose name on an index is a Python package that they do not contain.
_NOT_PYTHON = frozenset({"python", "python_abi", "tzdata"})


def index_name(conda_package: str) -> str:
    """Return the name on pip's index of a conda package, such as torch for pytorch."""
    return canonicalize_name(_INDEX_NAMES.get(conda_package, conda_package))


def conda_name(name: str) -> str:
    """Return conda-forge's name of a package on pip's index."""
    return _CONDA_NAMES.get(name, name)


def provided_by(packages: Iterable[CondaPackage]) -> dict[str, str]:
    """Return the version of each Python distribution that these conda packages provide.

    A build for Python says so in its build string, as in py311h1234_0.
    """
    provided: dict[str, str] = {}
    for package in packages:
        build = package.file.rpartition("-")[2]
        if "py" in build and package.name not in _NOT_PYTHON:
            provided[index_name(package.name)] = package.version
    return provided


def installed_versions(lock: Lock) -> dict[str, str]:
    """Return the versions of the ready-made packages, under conda's names and pip's."""
    conda = {package.name: package.version for package in lock.conda}
    return conda | provided_by(lock.conda) | {wheel.name: wheel.version for wheel in lock.wheels}
