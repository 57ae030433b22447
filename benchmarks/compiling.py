"""A package's cold compile beside `pip wheel`, with the same torch, gcc, nvcc and ninja.

pip works in an installed `dev: true` bundle. envbuild's time includes its audit of the wheel.
"""

import json
import tarfile
import uuid
from collections.abc import Collection, Iterator
from pathlib import Path

from benchmarks.measure import Row, installed, run
from envbuild.cli.requests import one_request
from envbuild.core.events import Event, StepFinished, listening
from envbuild.core.parallel import cores
from envbuild.pipeline.build import Options
from envbuild.pipeline.commands.make import open_environment
from envbuild.source.packaging.job import Job

FIELDS = {"python": "3.11", "torch": "2.4.1", "gpus": ["A100", "RTX 4090", "H100"]}
REAL = ("chamferdist", "nerfacc")
_SETUP = """
from glob import glob
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, {kind}
module = {kind}("{name}", sorted(glob("*.c[up]*")))
setup(name="{name}", version="1", ext_modules=[module], cmdclass=dict(build_ext=BuildExtension))
"""
_FUNCTION = """
#include <torch/extension.h>
torch::Tensor {name}(torch::Tensor x) {{ return x.contiguous() * {number}; }}
"""
_KERNEL = """
#include <torch/extension.h>
template <typename T> __global__ void scale{number}(T* x) {{ x[blockIdx.x] *= {number}; }}
torch::Tensor {name}(torch::Tensor x) {{
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "{name}", [&] {{
    scale{number}<<<x.numel(), 1>>>(x.data_ptr<scalar_t>());
  }});
  return x;
}}
"""


def _invent(folder: Path, cpp: int, cu: int) -> dict[str, str]:
    """Every file includes torch/extension.h, and one of the .cpp files has the bindings."""
    folder.mkdir()
    kinds = [(".cpp", _FUNCTION)] * (cpp - 1) + [(".cu", _KERNEL)] * cu
    names = [f"times{number}" for number in range(len(kinds))]
    for number, (name, (suffix, text)) in enumerate(zip(names, kinds, strict=True)):
        (folder / f"{name}{suffix}").write_text(text.format(name=name, number=number))
    lines = ["#include <torch/extension.h>"]
    lines += [f"torch::Tensor {name}(torch::Tensor);" for name in names]
    lines += ["PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {"]
    lines += [f'm.def("{name}", &{name});' for name in names]
    (folder / "bindings.cpp").write_text("\n".join([*lines, "}"]))
    kind = "CUDAExtension" if cu else "CppExtension"
    (folder / "setup.py").write_text(_SETUP.format(kind=kind, name=folder.name))
    return {"path": str(folder)}


def _pip_wheel(prefix: Path, job: Job, scratch: Path) -> float:
    source = job.origin
    if source.is_file():
        with tarfile.open(source) as archive:
            archive.extractall(scratch / job.name, filter="data")
        (source,) = (scratch / job.name).iterdir()
    script = '. "$0/bin/activate"; cd "$1"; pip wheel --no-deps --no-build-isolation --no-index .'
    variables = {"MAX_JOBS": str(cores()), "FORCE_CUDA": "1"}
    return run("sh", "-ec", script, prefix, source, env=variables)[0]


def rows(names: Collection[str], scratch: Path) -> Iterator[Row]:
    (recipe := scratch / "compiling.yaml").write_text(json.dumps(FIELDS | {"dev": True}))
    prefix = installed(str(recipe), (), scratch)
    works = {
        "Five `.cu` and five `.cpp` files": ("mixed", _invent(scratch / "mixed", 5, 5)),
        "Six `.cpp` files": ("plain", _invent(scratch / "plain", 6, 0)),
        **{name: (name, {}) for name in REAL},
    }
    # With a variable that is new in each run, no wheel is in the cache either.
    cold = {"env": {"CCACHE_DISABLE": "1", "RUN": uuid.uuid4().hex}}
    for work, (name, source) in works.items():
        if name not in names:
            continue
        recipe.write_text(json.dumps(FIELDS | {"packages": {name: source | cold}}))
        events: list[Event] = []
        request = one_request(str(recipe), Options(scratch, engine="host"), ())
        with listening(events.append), open_environment(request) as (build, _):
            theirs = _pip_wheel(prefix, build.jobs[0], scratch)
        steps = {event.name: event.seconds for event in events if isinstance(event, StepFinished)}
        yield Row(work, steps[f"compile {name}"], "pip wheel", theirs)
