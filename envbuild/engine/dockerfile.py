"""The Dockerfile that gives an image from its layers, valid for both of Docker's builders."""

from pathlib import Path

from envbuild.core.templates import render
from envbuild.engine.image import SEARCH_PATHS, Image


def context_files(image: Image) -> dict[str, bytes | Path]:
    """Return the files of the build context by name: the Dockerfile, and each layer's tar."""
    layers = {f"layers/{layer.sha256[:16]}.tar": layer for layer in image.layers}
    dockerfile = render("Dockerfile", image=image, layers=layers, search_paths=SEARCH_PATHS)
    files: dict[str, bytes | Path] = {"Dockerfile": dockerfile.encode()}
    for name, layer in layers.items():
        files[name] = layer.path
    return files
