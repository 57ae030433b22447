"""Install a delta of one small package as a site's next version, beside a full install.

Both start from an unpacked bundle, check every file, and write .pyc files.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import ENVBUILD, Row, cpu_seconds, run, sizes_by_inode

RECIPE = "cpu-pt200"
SMALL_PACKAGE = "plyfile==1.0.3"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    inodes: int
    gigabytes: float


def _unpacked_bundle(scratch: Path, folder: str, pip: list[str], *options: object) -> Path:
    """Bundle the recipe with more packages, and return the tar, which is unpacked beside it."""
    recipe = scratch / "lab.yaml"
    recipe.write_text(json.dumps({"extends": RECIPE, "pip": pip}))
    command = ["bundle", recipe, "--engine=host", "--out", scratch / folder, "--json", *options]
    tar = Path(json.loads(run(*ENVBUILD, *command)[1])["bundle"][0]["path"])
    run("tar", "-xf", tar, "-C", tar.parent)
    return tar


def _cost(folder: Path, *argv: object) -> Cost:
    """Run a command, and return its times and what it has added to `folder`."""
    before, cpu_before = sizes_by_inode(folder), cpu_seconds()
    seconds, _ = run(*argv)
    cpu_taken = cpu_seconds() - cpu_before
    after = sizes_by_inode(folder)
    added_bytes = sum(after.values()) - sum(before.values())
    return Cost(seconds, cpu_taken, len(after) - len(before), added_bytes / 1e9)


def rows(scratch: Path) -> Iterator[Row]:
    old = _unpacked_bundle(scratch, "old", []).with_suffix("")
    delta = _unpacked_bundle(scratch, "delta", [SMALL_PACKAGE], "--since", old).with_suffix("")
    new, plain, site = scratch / "new", scratch / "plain", scratch / "site"
    applying, _ = run("sh", delta / "apply.sh", old, new)
    full = _cost(plain, "sh", new / "install.sh", plain)
    first = _cost(site, "sh", old / "install.sh", "--site", site)
    second = _cost(site, "sh", new / "install.sh", "--site", site)
    run(site / "lab/2/bin/python", "-c", "import plyfile, torch")

    yield Row("Apply the delta to the old bundle", applying)
    for work, cost in (("A site's first version", first), ("The next version", second)):
        yield Row(work, cost.seconds, "a full install", full.seconds)
        yield Row(work, cost.cpu_seconds, "a full install", full.cpu_seconds, "CPU s")
        yield Row(work, cost.inodes / 1000, "a full install", full.inodes / 1000, "k inodes")
        yield Row(work, cost.gigabytes, "a full install", full.gigabytes, "GB")
