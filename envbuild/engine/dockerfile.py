"""The Dockerfile that gives an image from its layers, valid for both of Docker's builders."""

from envbuild.core.templates import render
from envbuild.engine.image import SEARCH_PATHS, Image, Layer


def context_files(image: Image) -> dict[str, bytes | Layer]:
    """Return the files of the build context by name: the Dockerfile, and each layer's tar."""
    layers = {f"layers/{layer.sha256[:16]}.tar": layer for layer in image.layers}
    dockerfile = render("Dockerfile", image=image, layers=layers, search_paths=SEARCH_PATHS)
    return {"Dockerfile": dockerfile.encode(), **layers}
