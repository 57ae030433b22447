"""Time writing and installing a bundle beside conda-pack, cp and pip. Prints a JSON list of rows.

    python benchmarks/bundle.py RECIPE SCRATCH [WITHOUT...]

Both sides start from local files that have just been read, and may use every core. conda-pack gets
its installed environment and its package cache for free, and pip its Python. Neither side writes
.pyc files, except in the row that says so. SCRATCH needs about three times the installed size.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from envbuild.build.install.conda_archives import repacked
from envbuild.build.install.environment import Environment
from envbuild.cli.requests import one_request
from envbuild.core.files import remove_tree
from envbuild.core.parallel import cores, run_all
from envbuild.pipeline.build import Options
from envbuild.pipeline.commands.make import open_environment
from envbuild.ship.bundle.pack import write_bundle
from envbuild.store.cache import Cache, open_cache

Row = tuple[str, str, float, float]

PIP = "-m pip --isolated install --no-index --no-deps --find-links wheels/ -r requirements.txt"


def timed(work: Callable[[], object]) -> float:
    os.sync()  # so that nobody pays for the writes of the step before
    started = time.monotonic()
    work()
    return time.monotonic() - started


def shell(folder: Path, script: str, *arguments: object) -> float:
    def run() -> None:
        result = subprocess.run(
            ["sh", "-ec", script, "sh", *map(str, arguments)],
            cwd=folder,
            env=os.environ | {"HOME": str(folder)},
            capture_output=True,
            text=True,
        )
        if result.returncode:
            sys.exit(f"{script} failed:\n{(result.stdout + result.stderr)[-2000:]}")

    return timed(run)


def conda_pack(environment: Environment, bundle: Path, scratch: Path) -> float:
    """Write SCRATCH/peer.tar.gz from an ordinary install of the same packages."""
    peer = scratch / "peer"
    peer.mkdir()
    packages = json.loads((bundle / "manifest.json").read_bytes())["conda"]
    (peer / "list.txt").write_text("\n".join(["@EXPLICIT", *(f"./{name}" for name in packages)]))
    create = """
        export HOME="$2"
        "$1" create -y --no-rc --offline --no-pyc --skip-run-link-scripts \
            -r "$2/root" -p "$2/env" -f "$2/list.txt"
    """
    shell(bundle, create, environment.micromamba, peer)
    shell(bundle, f'"$1/env/bin/python" -B {PIP} --no-compile', peer)
    program = Path(sys.executable).with_name("conda-pack")
    seconds = shell(scratch, '"$1" -q -j -1 -p peer/env -o peer.tar.gz', program)
    remove_tree(peer)
    return seconds


def writing(environment: Environment, cache: Cache, scratch: Path) -> Iterator[Row]:
    def write() -> None:
        write_bundle(environment, cache, scratch)

    tar = scratch / f"{environment.name}.tar"
    write()
    tar.unlink()
    ours = timed(write)
    # OpenSSL, because coreutils' sha256sum may be several times slower.
    limit = shell(scratch, 'cp "$1" copy && openssl dgst -sha256 copy', tar)
    (scratch / "copy").unlink()
    yield "Write the bundle", "cp and sha256", ours, limit

    shell(scratch, 'tar -xf "$1"', tar)
    packing = conda_pack(environment, scratch / environment.name, scratch)
    remove_tree(scratch / environment.name)
    yield "Write the bundle", "conda-pack", ours, packing

    packages = [(package, environment.path(package)) for package in environment.lock.conda]
    if all(repacked(cache, *pair) == pair for pair in packages):
        return
    with open_cache(scratch / "empty-cache") as empty:
        once = timed(lambda: run_all(lambda pair: repacked(empty, *pair), packages, cores()))
    yield "Write the bundle, repacking bzip2 the first time", "conda-pack", ours + once, packing


def installing(environment: Environment, scratch: Path) -> Iterator[Row]:
    def then_clear(folder: Path, script: str) -> float:
        seconds = shell(folder, script, environment.name, scratch / "env")
        remove_tree(scratch / "env")
        return seconds

    unpack = "mkdir env && tar -xzf peer.tar.gz -C env && env/bin/python env/bin/conda-unpack"
    peer = then_clear(scratch, unpack)
    (scratch / "peer.tar.gz").unlink()
    install = 'sh "$1/install.sh" --ignore-driver "$2"'
    ours = then_clear(scratch, f'tar -xf "$1.tar" && {install} --no-compile')
    yield "Install the bundle", "conda-pack's .tar.gz", ours, peer

    if environment.lock.torch.source == "conda-forge":
        return
    shell(scratch, f"{install} --no-compile", environment.name, scratch / "python")
    pip = f'../python/bin/python {PIP} --ignore-installed --prefix "$2"'
    for work, flag in (("", "--no-compile"), (", with .pyc files", "")):
        peer = then_clear(scratch / environment.name, f"{pip} {flag}")
        ours = then_clear(scratch, f"{install} {flag}")
        yield f"Install the unpacked bundle{work}", "pip install --no-index", ours, peer


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=sys.argv[2]) as folder:
        scratch = Path(folder).absolute()
        request = one_request(sys.argv[1], Options(scratch), sys.argv[3:])
        with open_environment(request) as (build, environment):
            rows = list(writing(environment, build.cache, scratch))
            rows += installing(environment, scratch)
    table = [
        {"work": work, "peer": peer, "ours_seconds": round(a, 2), "peer_seconds": round(b, 2)}
        for work, peer, a, b in rows
    ]
    print(json.dumps(table, indent=2))


if __name__ == "__main__":
    main()
