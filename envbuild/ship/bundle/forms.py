"""The forms that a bundle can take, and the file name of each."""

from typing import Literal, get_args

# whole:    the environment with its Python, and install.sh
# wheels:   all of its wheels, for the target's own Python
# compiled: only the wheels that were compiled, for the target's own torch
BundleForm = Literal["whole", "wheels", "compiled"]

DELTA_SUFFIX = ".delta"


def folder_name(name: str, form: BundleForm, *, delta: bool = False) -> str:
    """Return the folder that a bundle unpacks to. Its tar has the same name, with `.tar`."""
    if form != "whole":
        name += f".{form}"
    if delta:
        name += DELTA_SUFFIX
    return name


def all_folder_names(name: str) -> list[str]:
    """Return the folder name of every form of an environment's bundle, deltas included."""
    names = []
    for form in get_args(BundleForm):
        names += [folder_name(name, form), folder_name(name, form, delta=True)]
    return names
