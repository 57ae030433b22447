"""`envbuild make` beside `docker build` of peer.Dockerfile, on the same downloaded files."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.measure import ENVBUILD, Row, best, run, with_peak
from envbuild.build.toolchain.unpack import toolchain_files
from envbuild.cli.requests import one_request
from envbuild.core.files import link_or_copy
from envbuild.core.resources import shipped
from envbuild.lock.model import File
from envbuild.pipeline.build import Options
from envbuild.pipeline.commands.make import open_build
from envbuild.pipeline.steps.download import installed_files
from envbuild.ship.image.layers import LayerMaker
from envbuild.store import downloads
from envbuild.store.cache import open_cache
from envbuild.store.micromamba import unpack_micromamba
from envbuild.store.place import cache_root

BASE = "envbuild-bench/base"
# The shape of the original pointnet2_ops, where every file includes torch's headers.
_USUAL_FILES = {".cpp": 5, ".cu": 4}
_USUAL_TEXT = {
    ".cpp": "#include <torch/extension.h>\nat::Tensor sum{0}(at::Tensor x) {{ return x.sum(); }}\n",
    ".cu": "#include <ATen/ATen.h>\n#include <ATen/cuda/CUDAContext.h>\n"
    "__global__ void fill{0}(float* x) {{ x[threadIdx.x] = {0}; }}\n",
}


class Contest:
    """One recipe for each side, kept equal. Both start with nothing but downloaded files."""

    def __init__(self, base: str, without: Sequence[str], scratch: Path) -> None:
        self._base, self._without, self._scratch = base, without, scratch
        self._context, self._own = scratch / "context", {"ENVBUILD_CACHE": str(scratch / "cache")}
        self.source = self._context / "pointnet2_ops"
        self.tags = [BASE]
        self.peer_ids: set[str] = set()
        self.peak = 0.0
        shutil.copytree(shipped("extensions") / "pointnet2_ops", self.source)

    def _lay_out(self, name: str, pip: Sequence[str]) -> list[str]:
        """Lock, download, and give both sides the files. Gives the peer's build arguments."""
        recipe = self._scratch / f"{name}.yaml"
        packages = {"pointnet2_ops": {"path": str(self.source)}}
        recipe.write_text(json.dumps({"extends": self._base, "packages": packages, "pip": pip}))
        request = one_request(str(recipe), Options(self._scratch), self._without)
        with open_build(request) as (build, _):
            lock, downloader, cache = build.lock, build.downloader, build.cache
            paths = downloader.fetch_all([*installed_files(lock), *toolchain_files(lock)])
            tool = unpack_micromamba(cache, paths[lock.micromamba.sha256], lock.micromamba.sha256)
            if not subprocess.check_output(["docker", "images", "-q", BASE]):
                # A new name inside, so that no earlier run's steps are in Docker's cache.
                mark = f"--change=ENV RUN={uuid.uuid4().hex}"
                run(
                    "docker", "import", mark, LayerMaker(cache, lock, paths, tool).base().path, BASE
                )

        def offer(folder: str, files: Sequence[File], *head: str) -> None:
            (place := self._context / folder).mkdir(exist_ok=True)
            for path in [*(paths[file.sha256] for file in files), *([tool] if head else [])]:
                if not (place / path.name).exists():
                    link_or_copy(path, place / path.name)
            listed = "\n".join([*head, *(f"./{file.file}" for file in files)])
            if not (place / "list.txt").exists() or (place / "list.txt").read_text() != listed:
                (place / "list.txt").write_text(listed)

        offer("conda", lock.conda, "@EXPLICIT")
        offer("toolchain", lock.toolchain.conda, "@EXPLICIT")
        offer("torch", [wheel for wheel in lock.wheels if wheel.core])
        offer("requirements", [wheel for wheel in lock.wheels if not wheel.core])
        for job in build.jobs:
            copy = self._context / "stable" / job.origin.name
            if job.origin != self.source and not copy.exists():
                copy.parent.mkdir(exist_ok=True)
                (shutil.copytree if job.origin.is_dir() else shutil.copy)(job.origin, copy)
        if not (self._scratch / "cache").exists():
            with open_cache(self._scratch / "cache"):
                pass
        for entry in {*paths.values(), *(job.origin for job in build.jobs)}:
            own = self._scratch / "cache" / downloads.KIND / entry.parent.name
            if entry.is_relative_to(cache_root() / downloads.KIND) and not own.exists():
                shutil.copytree(entry.parent, own, copy_function=os.link)
        plan = request.plan
        self.tags += [f"envbuild/{request.name}", f"envbuild-bench/{name}"]
        values = {
            "BASE": BASE,
            "FORCE_CUDA": int(bool(plan.cuda)),
            "TORCH_CUDA_ARCH_LIST": ";".join(plan.architectures),
        }
        return [f"--build-arg={key}={value}" for key, value in values.items()]

    def _make(self, name: str) -> list[object]:
        return [
            *("make", self._scratch / f"{name}.yaml", "--json"),
            *("--offline", "--no-bundle", "--out", self._scratch / "out"),
            *(f"--without={package}" for package in self._without),
        ]

    def warm_up(self, name: str) -> None:
        """The peer needs none: it keeps nothing of an extension that has changed."""
        run(*ENVBUILD, *self._make(name), env=self._own)

    def build(self, work: str, name: str, pip: Sequence[str] = (), repeats: int = 1) -> Row:
        arguments, make = self._lay_out(name, pip), self._make(name)
        ours, report, peak = with_peak(*make, env=self._own)
        self.peak = max(self.peak, peak)
        steps = json.loads(report)["seconds"]
        if repeats > 1:
            ours = best(*ENVBUILD, *make, env=self._own, repeats=repeats)
        else:  # the peer proves nothing
            ours -= steps["smoke test"]
            print(f"<!-- {work}: {steps} -->", flush=True)
        dockerfile = Path(__file__).with_name("peer.Dockerfile")
        build = ["docker", "build", "--network=none", "-f", dockerfile, "-t", self.tags[-1]]
        theirs = best(
            *build, *arguments, self._context, env={"DOCKER_BUILDKIT": "1"}, repeats=repeats
        )
        self.peer_ids.add(run("docker", "images", "-q", self.tags[-1])[1].strip())
        return Row(work, ours, "Dockerfile", theirs)


def _of_both(contest: Contest) -> Iterator[Row]:
    tags = contest.tags[-2:]
    sizes = [int(run("docker", "inspect", "-f", "{{.Size}}", tag)[1]) / 1e9 for tag in tags]
    yield Row("Image size", sizes[0], "Dockerfile", sizes[1], "GB")
    code = "import time; t = time.monotonic(); import torch; print(time.monotonic() - t)"
    start = ("docker", "run", "--rm", "--read-only", "--tmpfs=/tmp", "--network=none")
    times = [[float(run(*start, tag, "python", "-c", code)[1]) for tag in tags] for _ in range(7)]
    ours, theirs = map(min, zip(*times, strict=True))
    yield Row("`import torch`, read-only", ours, "Dockerfile", theirs)


def require_buildkit() -> None:
    """Docker's client has it built in up to version 22, and needs a plug-in after that."""
    command, variables = ["docker", "build", "--help"], os.environ | {"DOCKER_BUILDKIT": "1"}
    if (
        "--progress"
        not in subprocess.run(command, env=variables, capture_output=True, text=True).stdout
    ):
        sys.exit(
            "The Dockerfile that the image parts compare with needs BuildKit, and this Docker "
            "client has no buildx. Install that plug-in, or name other parts."
        )


def _require_cold(tag: str) -> None:
    def bottom(image: str) -> list[str]:
        return json.loads(run("docker", "inspect", image)[1])[0]["RootFS"]["Layers"][:2]

    listed = run("docker", "images", "--format={{.Repository}}:{{.Tag}}", "envbuild/*")[1].split()
    if sharing := [one for one in listed if one != f"{tag}:latest" and bottom(one) == bottom(tag)]:
        sys.exit(f"Docker had the layers already. Run `docker rmi {' '.join(sharing)}` first.")


def _edit(file: Path) -> None:
    file.write_text(f"{file.read_text()}\nint edited_in_{file.stem}() {{ return 1; }}\n")


def _add_usual_files(source: Path, suffixes: set[str]) -> None:
    names = []
    for suffix in sorted(suffixes):
        for number in range(_USUAL_FILES[suffix]):
            names.append(f"csrc/usual_{suffix[1:]}{number}{suffix}")
            (source / names[-1]).write_text(_USUAL_TEXT[suffix].format(number))
    setup = (source / "setup.py").read_text()
    (source / "setup.py").write_text(setup.replace("\nSOURCES = [", f"\nSOURCES = {names} + ["))


def rows(base: str, without: Sequence[str], scratch: Path) -> Iterator[Row]:
    contest = Contest(base, without, scratch)
    try:
        cold = contest.build("Cold image", "bench-first")
        _require_cold(contest.tags[-2])
        yield cold
        yield from _of_both(contest)
        yield contest.build("Nothing changed", "bench-first", repeats=5)
        added = ["tomli", "cachetools", "toolz"]
        adding = [contest.build("Add one pip package", "bench-first", added[:n]) for n in (1, 2, 3)]
        ours, theirs = (median(row.ours for row in adding), median(row.theirs for row in adding))
        yield replace(adding[0], ours=ours, theirs=theirs)
        # A CPU recipe compiles no .cu file.
        file = contest.source / "csrc" / ("cpu.cpp" if base.startswith("cpu") else "cuda.cu")
        _edit(file)
        yield contest.build(f"Edit one `{file.suffix}` file", "bench-first", added)
        yield contest.build("Second recipe sharing torch", "bench-second", ["einops", "plyfile"])
        yield Row("envbuild's own peak memory", contest.peak, unit="MB")
        _add_usual_files(contest.source, {".cpp", file.suffix})
        contest.warm_up("bench-first")
        _edit(next(contest.source.glob(f"csrc/usual_*0{file.suffix}")))
        yield contest.build("Edit one of the files with torch's headers", "bench-first", added)
    finally:
        subprocess.run(
            ["docker", "rmi", *set(contest.tags), *contest.peer_ids], capture_output=True
        )
