"""A devcontainer.json, by which an editor works inside the image of the Dockerfile beside it."""

import json
import os

from envbuild.engine.sandbox import PREFIX

_HOME = "/tmp"


def devcontainer(name: str, cuda: str | None) -> str:
    settings = {
        "name": name,
        # Not `image`: one that is missing would be pulled from a stranger's repository.
        "build": {"dockerfile": "Dockerfile", "context": "."},
        # The image has no account to adapt, and root would own what it writes in the checkout.
        "containerUser": f"{os.getuid()}:{os.getgid()}",
        "updateRemoteUserUID": False,
        # pip then installs into the home folder when it cannot write to the environment.
        "containerEnv": {"HOME": _HOME, "PYTHONNOUSERSITE": ""},
        # A login shell would take PATH from Debian's /etc/profile, without the environment.
        "userEnvProbe": "none",
        "init": True,
        "runArgs": ["--shm-size=8g"],
        **({"hostRequirements": {"gpu": "optional"}} if cuda else {}),
        "customizations": {
            "vscode": {
                "extensions": ["ms-python.python"],
                "settings": {"python.defaultInterpreterPath": f"{PREFIX}/bin/python"},
            }
        },
    }
    return json.dumps(settings, indent=2) + "\n"
