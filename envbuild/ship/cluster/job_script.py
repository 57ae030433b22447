"""The sbatch script that runs a user's command, in an image or in an installed bundle."""

import re

from envbuild.core.templates import render
from envbuild.engine.sandbox import METADATA, PREFIX

# Kubernetes copies a Job's name into a label, which holds no more.
_LONGEST_NAME = 63


def job_name(name: str) -> str:
    """Return an environment's name in a form that both Slurm and Kubernetes take."""
    return re.sub(r"[^a-z0-9]+", "-", name.lower())[:_LONGEST_NAME].strip("-")


def job_script(name: str, cuda: str | None, installed: str = "") -> str:
    """Render the script. `installed` is the prefix that it uses, in place of an image."""
    return render(
        "cluster/job.sbatch",
        slug=job_name(name),
        cuda=cuda,
        installed=installed,
        image_python=f"{PREFIX}/bin/python",
        image_probe=f"{METADATA}/smoke.py",
    )
