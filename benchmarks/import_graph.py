"""Time `init` and the import graph on a checkout of 300 files, and on one of 3,000."""

import random
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.measure import Row, run, with_peak

_MAIN_GUARD = "\nif __name__ == '__main__':\n    pass\n"
# Prints the graph's seconds, which are too few to be told from Python's start, and the peak in kB.
_GRAPH = """
import re, sys, time
from envbuild.source.imports.graph import import_graph
started = time.process_time()
import_graph(sys.argv[1]).digest()
print(time.process_time() - started)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def _imports(modules: list[int]) -> str:
    return "import torch\n" + "".join(f"import m{number}\n" for number in modules)


def write_web(folder: Path, count: int) -> None:
    """Write scripts that import five modules each, and modules that import three earlier ones."""
    generator = random.Random(0)
    scripts = count // 10
    modules = count - scripts
    for number in range(modules):
        earlier = generator.sample(range(number), min(3, number))
        (folder / f"m{number}.py").write_text(_imports(earlier))
    for number in range(scripts):
        chosen = generator.sample(range(modules), 5)
        (folder / f"train_{number}.py").write_text(_imports(chosen) + _MAIN_GUARD)


def write_chain(folder: Path, count: int) -> None:
    """Write modules that each import the one before, and scripts that import the last ones."""
    for number in range(count):
        (folder / f"m{number}.py").write_text(_imports([number - 1] if number else []))
    for number in range(count // 10):
        (folder / f"train_{number}.py").write_text(_imports([count - 1 - number]) + _MAIN_GUARD)


def _graph_cost(folder: Path) -> tuple[float, float]:
    _, output = run(sys.executable, "-c", _GRAPH, folder)
    seconds, kilobytes = output.split()
    return float(seconds), int(kilobytes) * 1024 / 1e6


def _init_cost(folder: Path) -> tuple[float, float]:
    seconds, _, megabytes = with_peak("init", folder, "--gpu", "cpu")
    return seconds, megabytes


def rows(scratch: Path) -> Iterator[Row]:
    """Yield the seconds and megabytes of each job on each shape of checkout."""
    shapes: dict[str, Callable[[Path, int], None]] = {"web": write_web, "chain": write_chain}
    for shape, write in shapes.items():
        small, large = scratch / f"{shape}300", scratch / f"{shape}3000"
        for folder, count in ((small, 300), (large, 3000)):
            folder.mkdir()
            write(folder, count)
        for job, cost in (("The import graph", _graph_cost), ("`init`", _init_cost)):
            for unit, usual, tenfold in zip(("s", "MB"), cost(small), cost(large), strict=True):
                yield Row(
                    f"{job}, a {shape} of 300 files", usual, "ten times as many", tenfold, unit
                )
