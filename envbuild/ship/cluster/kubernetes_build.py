"""Write the Kubernetes Jobs that build an environment: one for each wheel, and one for the rest."""

import json
import re
from collections.abc import Sequence

from envbuild.core.platform import Platform
from envbuild.core.templates import render

# A Job's name holds 63 characters, and must have room for "-wheel-NUMBER".
_LONGEST_APP = 50


def kubernetes_build(
    name: str, recipe: str, without: Sequence[str], packages: Sequence[str], builder: Platform
) -> str:
    """Return the text of build.yaml. `recipe` is its path in the checkout, or its shipped name."""
    app = re.sub(r"[^a-z0-9]+", "-", name.lower())[:_LONGEST_APP].strip("-")
    options = ["--locked", "--engine", "host"]
    for package in without:
        options += ["--without", package]
    jobs = []
    for number, package in enumerate(packages, 1):
        command = _command("envbuild", "compile", recipe, package, *options)
        jobs.append({"name": f"{app}-wheel-{number}", "step": "wheel", "command": command})
    command = _command("envbuild", "make", recipe, *options)
    jobs.append({"name": f"{app}-make", "step": "make", "command": command})
    return render("cluster/build.yaml", app=app, jobs=jobs, platform=builder)


def _command(*words: str) -> str:
    """Write a container's command as YAML. Kubernetes expands $(NAME), unless the $ is doubled."""
    return json.dumps([word.replace("$", "$$") for word in words], ensure_ascii=False)
