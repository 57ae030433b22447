"""Print the tables of docs/performance.md. Needs Docker, an idle machine and 45 GB of disk."""

import argparse
import compileall
import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks import compiling, first_run, images, import_graph, locking, scaling, site_install
from benchmarks.measure import ENVBUILD, Row, installed, run
from envbuild.core.resources import PACKAGE
from envbuild.store.place import cache_root

HERE = Path(__file__).parent
CPU, CUDA = ("cpu-pt200", ()), ("cu121-pt231", ("pytorch3d",))


def _script(*argv: object) -> Iterator[Row]:
    for row in json.loads(run(*argv)[1]):
        yield Row(row["work"], row["ours_seconds"], row["peer"], row["peer_seconds"])
        if megabytes := row.get("ours_megabytes"):
            yield Row(row["work"], megabytes, unit="MB")


def _bundle(recipe: str, without: Sequence[str], scratch: Path) -> Iterator[Row]:
    return _script(sys.executable, HERE / "bundle.py", recipe, scratch, *without)


def _point_ops(scratch: Path) -> Iterator[Row]:
    python = installed(*CPU, scratch) / "bin/python"
    yield from _script(python, HERE / "point_ops.py")
    for name in ("FPS", "KNN", "Ball query"):
        for points in (100_000, 1_000_000):
            seconds, megabytes = run(python, HERE / "more_points.py", name, points)[1].split()
            yield Row(f"{name} among {points:,} points", float(seconds))
            yield Row(f"{name} among {points:,} points", float(megabytes), unit="MB")


def _audit(scratch: Path) -> Iterator[Row]:
    prefix = installed(*CUDA, scratch)
    cuobjdump = next(cache_root().glob("toolchains/*/root/bin/cuobjdump"))
    return _script(sys.executable, HERE / "audit.py", prefix, cuobjdump)


def _slim(scratch: Path) -> Iterator[Row]:
    def gigabytes(slim: bool) -> float:
        fields = {"python": "3.11", "torch": "2.11.0", "gpus": "H100", "slim": slim}
        (recipe := scratch / "carried.yaml").write_text(json.dumps(fields))
        made = json.loads(run(*ENVBUILD, "bundle", recipe, "--out", scratch, "--json")[1])
        return Path(made["bundle"][0]["path"]).stat().st_size / 1e9

    yield Row("A bundle for one GPU", gigabytes(True), "the locked files", gigabytes(False), "GB")


PARTS: dict[str, Callable[[Path], Iterator[Row]]] = {
    "first-run": first_run.beside_uv,
    "cpu-first-run": first_run.beside_pixi,
    "cpu-image": partial(images.rows, *CPU),
    "cuda-image": partial(images.rows, *CUDA),
    "cpu-bundle": partial(_bundle, *CPU),
    "cuda-bundle": partial(_bundle, *CUDA),
    "site": site_install.rows,
    "locking": locking.rows,
    "point-ops": _point_ops,
    "compiling": partial(compiling.rows, ("plain", "chamferdist")),
    "compiling-more": partial(compiling.rows, ("mixed", "nerfacc")),
    "slim": _slim,
    "audit": _audit,
    "scaling": scaling.rows,
    "imports": import_graph.rows,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - PARTS.keys():
        parser.error(f"{min(unknown)} is none of {', '.join(PARTS)}")
    if any(part.endswith("-image") for part in parts):
        images.require_buildkit()
    for folder in (PACKAGE, Path(sys.prefix, "lib")):  # as pip leaves an installed package
        compileall.compile_dir(folder, quiet=2)
    cache_root().parent.mkdir(parents=True, exist_ok=True)
    for part in parts:
        print(f"\n## {part}\n| Work | Peer | envbuild | Peer | Ratio |\n|---|---|---|---|---|")
        # Beside the cache, so that hard links reach it.
        with tempfile.TemporaryDirectory(prefix="envbuild-", dir=cache_root().parent) as scratch:
            for row in PARTS[part](Path(scratch)):
                print(row, flush=True)


main()
