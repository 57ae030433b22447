"""Files to start from on a cluster: an sbatch script, a Kubernetes Job and a CI workflow."""

import json
from collections.abc import Mapping, Sequence

from envbuild.core.platform import Platform
from envbuild.core.templates import render
from envbuild.engine.sandbox import METADATA, PREFIX
from envbuild.ship.cluster.job_script import job_name, job_script


def cluster_files(
    name: str, cuda: str | None, platform: Platform, cells: Sequence[Mapping[str, str]]
) -> dict[str, str]:
    """Return the text of each file, by name. `cells` are the builds of the CI workflow."""
    slug = job_name(name)
    probe = [f"{PREFIX}/bin/python", f"{METADATA}/smoke.py"]
    if cuda:
        probe.append("--require-gpu")
    quoted_cells = []
    for cell in cells:
        quoted_cells.append({key: _workflow_string(value) for key, value in cell.items()})
    files = {
        file: render(
            f"cluster/{file}",
            slug=slug,
            cuda=cuda,
            platform=platform,
            probe=probe,
            cells=quoted_cells,
        )
        for file in ("job.yaml", "ci.yml")
    }
    return {"job.sbatch": job_script(name, cuda), **files}


def _workflow_string(text: str) -> str:
    """Quote text as a YAML string, and escape `${{`, which GitHub evaluates even inside one."""
    return json.dumps(text.replace("${{", "${{ '${{' }}"), ensure_ascii=False)
