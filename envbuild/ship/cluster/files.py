"""Files to start from on a cluster: an sbatch script, a Kubernetes Job and a CI workflow."""

import json
import re
from collections.abc import Mapping, Sequence

from envbuild.core.templates import render
from envbuild.engine.sandbox import METADATA, PREFIX

# Kubernetes copies a Job's name into a label, which holds no more.
_LONGEST_NAME = 63


def cluster_files(
    name: str, cuda: str | None, cells: Sequence[Mapping[str, str]]
) -> dict[str, str]:
    """Text by file name. `cells` are the builds of the CI workflow."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:_LONGEST_NAME].strip("-")
    probe = [f"{PREFIX}/bin/python", f"{METADATA}/smoke.py"]
    values = {
        "slug": slug,
        "cuda": cuda,
        "probe": [*probe, "--require-gpu"] if cuda else probe,
        "cells": [{key: _literal(value) for key, value in cell.items()} for cell in cells],
    }
    files = ("job.sbatch", "job.yaml", "ci.yml")
    return {file: render(f"cluster/{file}", **values) for file in files}


def _literal(text: str) -> str:
    """As a YAML string. GitHub evaluates `${{` even inside one."""
    return json.dumps(text.replace("${{", "${{ '${{' }}"), ensure_ascii=False)
