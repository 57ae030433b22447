"""Solve conda packages with conda-lock, and describe them from the channel's index."""

import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from graphlib import CycleError, TopologicalSorter
from importlib.metadata import version
from pathlib import Path
from urllib.parse import unquote
from weakref import WeakKeyDictionary

import yaml
from pydantic import TypeAdapter
from rattler import BuildString, MatchSpec, PackageRecord

from envbuild.core.errors import EnvbuildError
from envbuild.core.files import key_of
from envbuild.core.graphs import reachable
from envbuild.core.platform import Platform
from envbuild.core.processes import run_program
from envbuild.core.resources import code_digest
from envbuild.knowledge.compat.builds import ReadyBuild
from envbuild.lock.model import CondaPackage
from envbuild.solve.resolve.at_hand import NeedsNetwork
from envbuild.solve.resolve.failures import SolverFailure, SolverReport, read_solver_output
from envbuild.store.addresses import conda_file
from envbuild.store.conda_index import (
    CHANNEL,
    NETWORK_FIX,
    CondaIndex,
    locked_package,
    spec_name,
    virtual_packages,
)
from envbuild.store.downloads import Downloader
from envbuild.store.micromamba import unpack_micromamba

MICROMAMBA = "micromamba ==2.9.0"
# These, and all that they need, are what extensions are compiled against.
_CORE = ("python", "pytorch", "numpy", "pip", "setuptools", "wheel", "cudatoolkit", "cuda-cudart")
# One command may lock several times, and a solve takes many seconds.
_SOLVED = WeakKeyDictionary[Downloader, dict[str, tuple[CondaPackage, ...]]]()
_CACHE_KIND = "conda-solves"
_PACKAGES = TypeAdapter(tuple[CondaPackage, ...])


def _in_install_order(needs: Mapping[str, set[str]]) -> list[str]:
    """Sort the packages so that each follows those that it needs. A cycle is cut at one edge."""
    graph = {name: sorted(needs[name] & needs.keys()) for name in sorted(needs)}
    while True:
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            cycle = error.args[1]
            # Python must precede what is installed into it, so its edge is the one to cut.
            cut = cycle.index("python", 1) if "python" in cycle else 1
            graph[cycle[cut]].remove(cycle[cut - 1])


def fits(package: CondaPackage, spec: str) -> bool:
    """Return whether a locked package meets a match spec."""
    build = BuildString(ReadyBuild.of_file(package.file).build_string)
    record = PackageRecord(package.name, package.version, build, 0, package.subdir)
    return MatchSpec(spec).matches(record)


def _solver_output(stderr: str) -> str:
    """Extract micromamba's own words from conda-lock's traceback."""
    try:
        report, _ = json.JSONDecoder().raw_decode(stderr.partition("STDOUT:")[2].lstrip())
        return "\n  ".join(report["solver_problems"])
    except (ValueError, KeyError):
        output = stderr.partition("Traceback (most")[0].rpartition("STDERR:")[2] or stderr
        return "\n  ".join(output.strip().splitlines()[-12:])


class CondaSolver:
    """This solves match specs on conda-forge, for a machine with this glibc, CUDA and processor."""

    def __init__(
        self, downloader: Downloader, glibc: str, cuda: str | None, platform: Platform
    ) -> None:
        self._platform = platform
        self._downloader = downloader
        self._index = CondaIndex(downloader.cache, platform)
        self._mirrors = self._index.mirrors
        self._virtual = virtual_packages(glibc, cuda)

    def micromamba(self) -> CondaPackage:
        """Pin the platform's micromamba, which solves and installs packages."""
        return self._remembered(MICROMAMBA, self._find_micromamba)[0]

    def _find_micromamba(self) -> tuple[CondaPackage]:
        if records := self._index.records([MICROMAMBA]):
            return (locked_package(max(records, key=lambda record: record.build_number)),)
        raise EnvbuildError(f"the channel does not offer {MICROMAMBA}", NETWORK_FIX)

    def solve(
        self, micromamba: CondaPackage, specs: Sequence[str], bounds: Sequence[str] = ()
    ) -> tuple[CondaPackage, ...]:
        """Return the packages in install order. `bounds` hold only for those that are present.

        `micromamba` must be one that runs on this machine.
        """
        if self._downloader.offline:
            raise NeedsNetwork("conda's packages")
        solved = _SOLVED.setdefault(self._downloader, {})
        key = key_of(self._platform, self._virtual, list(specs), list(bounds))
        if key not in solved:
            solve = partial(self._solve, micromamba, specs, bounds)
            solved[key] = self._remembered((key, micromamba.sha256), solve)
        return solved[key]

    def _remembered(
        self, question: object, solve: Callable[[], tuple[CondaPackage, ...]]
    ) -> tuple[CondaPackage, ...]:
        """Cache an answer for as long as the channel's index and the solvers stay the same."""
        if not self._index.state:
            return solve()

        def write(entry: Path) -> None:
            (entry / "packages.json").write_bytes(_PACKAGES.dump_json(solve()))

        code = code_digest("solve/resolve/conda.py", "store/conda_index.py", "core/graphs.py")
        solvers = (code, version("conda-lock"), version("py-rattler"))
        key = key_of(solvers, self._index.state, question)
        entry = self._downloader.cache.entry(_CACHE_KIND, key, write)
        return _PACKAGES.validate_json((entry / "packages.json").read_bytes())

    def _solve(
        self, micromamba: CondaPackage, specs: Sequence[str], bounds: Sequence[str]
    ) -> tuple[CondaPackage, ...]:
        """Have conda-lock choose the files, and look each of them up in the channel's index."""
        cache = self._downloader.cache
        archive = self._downloader.fetch(conda_file(micromamba))
        with cache.scratch("solve") as folder:
            solver = unpack_micromamba(cache, archive, micromamba.sha256)
            files = self._run_conda_lock(folder, solver, specs, bounds)
        # conda-lock's own output has neither sizes nor licences.
        records = {
            record.name.normalized: record
            for record in self._index.records(files)
            if files[record.name.normalized] == record.file_name
        }
        if missing := files.keys() - records.keys():
            raise EnvbuildError(f"the channel's index changed under {min(missing)}", "Run again.")
        needs = {name: set(map(spec_name, record.depends)) for name, record in records.items()}
        core = reachable(_CORE, needs)
        return tuple(
            locked_package(records[name], core=name in core) for name in _in_install_order(needs)
        )

    def _run_conda_lock(
        self, folder: Path, solver: Path, specs: Sequence[str], bounds: Sequence[str]
    ) -> dict[str, str]:
        """Return the chosen file's name for each package. conda-lock has no API to call."""
        settings: dict[str, object] = {"pinned_packages": list(bounds)}
        if self._mirrors.transport.verify is not True:
            settings["ssl_verify"] = self._mirrors.transport.verify
        inputs = {
            "environment.yml": {
                "channels": [self._mirrors.urls[0]],
                "platforms": [self._platform],
                "dependencies": list(specs),
            },
            "virtual.yml": {"subdirs": {self._platform: {"packages": self._virtual}}},
            "mambarc.yml": settings,
            "names.json": {},  # the default map of names would be downloaded
        }
        folder.chmod(0o700)  # the channel's address may hold a token
        for name, content in inputs.items():
            (folder / name).write_text(json.dumps(content))
        variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("CONDA", "MAMBA"))
        }
        variables["CONDA_FLAGS"] = "--rc-file mambarc.yml"
        variables["MAMBA_ROOT_PREFIX"] = variables["TMPDIR"] = str(folder)
        result = run_program(
            [
                *(sys.executable, "-m", "conda_lock", "lock", "--conda", solver),
                *("--file", "environment.yml", "--virtual-package-spec", "virtual.yml"),
                *("--pypi_to_conda_lookup_file", f"file://{folder / 'names.json'}"),
            ],
            cwd=folder,
            env=variables,
        )
        if result.returncode:
            raise self._failure(result.stderr, specs)
        solved = yaml.safe_load((folder / "conda-lock.yml").read_text())["package"]
        # An address escapes the `!` of a version with an epoch, such as x264's 1!164.3095.
        return {package["name"]: unquote(package["url"].rpartition("/")[2]) for package in solved}

    def _failure(self, stderr: str, specs: Sequence[str]) -> EnvbuildError:
        """Turn conda-lock's failure into an error.

        micromamba calls an unknown package an "unsupported request", so each spec is looked up.
        """
        cause = "the conda packages cannot be locked:\n  "
        if "solver_problems" not in stderr:
            fix = f"Correct or loosen the recipe's packages. {NETWORK_FIX}"
            return EnvbuildError(cause + _solver_output(stderr), fix)
        fix = "Correct the name, or loosen the versions, in the recipe."
        reasons, unmet, not_found = [], set(), set()
        for spec in specs:
            if self._index.records([spec]):
                continue
            name = spec_name(spec)
            unmet.add(name)
            if self._index.records([name]):
                reasons.append(f"`{name}` has no release on {CHANNEL} that meets {spec}")
            else:
                not_found.add(name)
                reasons.append(f"`{name}` was not found on {CHANNEL}")
        if reasons:
            report = SolverReport(blamed=frozenset(unmet), not_found=frozenset(not_found))
            return SolverFailure(cause + "\n  ".join(reasons), fix, report)
        output = _solver_output(stderr)
        return SolverFailure(cause + output, fix, read_solver_output(output))
