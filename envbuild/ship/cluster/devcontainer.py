"""A devcontainer.json, by which an editor works inside the image of the Dockerfile beside it."""

import json
import os

from envbuild.engine.sandbox import PREFIX

_HOME = "/tmp"


def devcontainer(name: str, cuda: str | None) -> str:
    """Return the settings for the folder .devcontainer/NAME, where editors look for them."""
    # No registry can have this name, so a missing image is never pulled from a stranger.
    image = f"envbuild.invalid/{name}:devcontainer"
    folder = f"${{localWorkspaceFolder}}/.devcontainer/{name}"
    settings: dict[str, object] = {
        "name": name,
        # Given `build`, the editor would try to pull the Dockerfile's base, `scratch`, and fail.
        "initializeCommand": ["docker", "build", "--tag", image, folder],
        "image": image,
        # The image has no account to adapt, and root would own what it writes in the checkout.
        "containerUser": f"{os.getuid()}:{os.getgid()}",
        "updateRemoteUserUID": False,
        # pip then installs into the home folder when it cannot write to the environment.
        "containerEnv": {"HOME": _HOME, "PYTHONNOUSERSITE": ""},
        # The image's configuration has every variable, so no login shell need be asked.
        "userEnvProbe": "none",
        "init": True,
        "runArgs": ["--shm-size=8g"],
    }
    if cuda:
        settings["hostRequirements"] = {"gpu": "optional"}
    settings["customizations"] = {
        "vscode": {
            "extensions": ["ms-python.python"],
            "settings": {"python.defaultInterpreterPath": f"{PREFIX}/bin/python"},
        }
    }
    return json.dumps(settings, indent=2) + "\n"
