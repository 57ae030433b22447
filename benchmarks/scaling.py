"""Start-up times, and ten times the usual work beside the usual."""

import json
import subprocess
import uuid
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.measure import ENVBUILD, Row, best, with_peak

Cost = tuple[float, float]
_SCRIPT = "import torch\n\n\ndef step{0}(x):\n    return (x * {0}).cuda().sum()\n"


def _offer(index: Path, name: str, needs: list[str], modules: int) -> None:
    """A wheel of small modules, on an index that is a folder."""
    (index / name).mkdir(parents=True)
    file, info = f"{name}-1-py3-none-any.whl", f"{name}-1.dist-info"
    requires = "".join(f"Requires-Dist: {need}\n" for need in needs)
    contents = {
        f"{name}/m{number}.py": _SCRIPT.format(number) * 50 for number in range(modules)
    } | {
        f"{name}/__init__.py": "",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n{requires}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(index / name / file, "w") as wheel:
        for path, text in contents.items():
            wheel.writestr(path, text)
        wheel.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in contents))
    (index / name / "index.html").write_text(f'<a href="{file}">{file}</a>')


def _make(folder: Path, command: str = "make", **fields: object) -> Cost:
    (recipe := folder / "scaled.yaml").write_text(json.dumps({"extends": "cpu-pt200", **fields}))
    variables = {"PIP_EXTRA_INDEX_URL": (folder / "index").as_uri()} if "pip" in fields else {}
    words = ["--", "true"] if command == "run" else []
    seconds, _, peak = with_peak(command, recipe, "--out", folder, *words, env=variables)
    images = ["envbuild/scaled", "envbuild/scaled:untested"]
    subprocess.run(["docker", "rmi", *images], capture_output=True)
    return seconds, peak


def _packages(folder: Path, count: int, command: str = "make") -> Cost:
    top, *others = (f"bench{uuid.uuid4().hex}" for _ in range(count))
    for name in (top, *others):
        _offer(folder / "index", name, others if name == top else [], modules=20)
    return _make(folder, command, pip=[top])


def _packages_to_run(folder: Path, count: int) -> Cost:
    return _packages(folder, count, "run")


def _files_to_run(folder: Path, count: int) -> Cost:
    name = f"bench{uuid.uuid4().hex}"
    _offer(folder / "index", name, [], modules=count)
    return _make(folder, "run", pip=[name])


def _matrix(folder: Path, count: int) -> Cost:
    cells = {"python": ["3.10", "3.11"], "env": [{"CELL": str(n)} for n in range(count // 2)]}
    (folder / "matrix.yaml").write_text(json.dumps({"extends": "cu121-pt231", "matrix": cells}))
    seconds, _, peak = with_peak("check", folder / "matrix.yaml")
    return seconds, peak


def _write_sources(folder: Path, count: int) -> None:
    folder.mkdir(parents=True)
    for number in range(count):
        (folder / f"m{number}.py").write_text(_SCRIPT.format(number))


def _sources(folder: Path, count: int) -> Cost:
    _write_sources(folder / "source/many", count)
    setup = f"import setuptools  # {uuid.uuid4()}\nsetuptools.setup(name='many', packages=['many'])"
    (folder / "source/setup.py").write_text(setup)
    return _make(folder, packages={"many": {"path": "source"}})


def _scan(folder: Path, count: int) -> Cost:
    _write_sources(folder / "source", count)
    seconds, _, peak = with_peak("scan", "--fix", folder / "source")
    return seconds, peak


_WORK: list[tuple[str, str, int, Callable[[Path, int], Cost]]] = [
    ("make", "added packages", 50, _packages),
    ("run", "added packages", 50, _packages_to_run),
    ("run", "files in a wheel", 2000, _files_to_run),
    ("check", "cells", 24, _matrix),
    ("make", "source files", 200, _sources),
    ("scan --fix", "source files", 200, _scan),
]


def rows(scratch: Path) -> Iterator[Row]:
    yield Row("`envbuild --help`", best(*ENVBUILD, "--help", repeats=9))
    yield Row("`envbuild check cu121-pt231`", best(*ENVBUILD, "check", "cu121-pt231", repeats=9))
    making = (*ENVBUILD, "make", "cpu-pt200", "--out", scratch)
    yield Row("`envbuild make cpu-pt200`, when nothing has changed", best(*making, repeats=6))
    for command, what, usual, cost in _WORK:
        costs = []
        for count in (usual, 10 * usual):
            (folder := scratch / f"{cost.__name__}{count}").mkdir()
            costs.append(cost(folder, count))
        for unit, (small, large) in zip(("s", "MB"), zip(*costs, strict=True), strict=True):
            yield Row(f"`{command}`, {usual} {what}", small, "ten times as many", large, unit)
