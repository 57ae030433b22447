"""The fake GPU with a real torch, switched on through a user site as `run --fake-gpu` does it."""

import json
import socket
import subprocess
from pathlib import Path

import pytest

from envbuild.verify.fake_gpu.files import fake_gpu_site_files
from tests.support.common import write_files

# These need nothing but torch. From 2.1 on, an optimizer imports torch._dynamo.
TORCH_BEHAVIOURS = [
    "code_sees_a_gpu",
    "cuda_copies",
    "mixing_devices_raises",
    "amp_trains",
    "data_parallel_moves_its_input",
    "checkpoints_keep_their_device",
    "loader_workers_load",
]
BEHAVIOURS = [
    *TORCH_BEHAVIOURS,
    "own_point_operators_compute",
    "pytorch3d_computes",
    "a_papers_kernel_stops_the_run",
    "an_extension_built_for_the_cpu_computes_or_stops",
    "a_child_with_its_own_search_path_sees_the_gpu",
]
# A compiled module with the section in which nvcc puts kernels.
EXTENSION = """\
#include <Python.h>
__attribute__((section(".nv_fatbin"), used)) static const char kernels[] = "";
static PyObject* forward(PyObject* self, PyObject* x) { return PyLong_FromLong(42); }
static PyMethodDef methods[] = {{"forward", forward, METH_O, 0}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "splat", 0, -1, methods};
PyMODINIT_FUNC PyInit_splat(void) { return PyModule_Create(&module); }
"""
# One that names torch's library, has no kernels, and has a CPU path for only one function.
CPU_EXTENSION = """\
#include <Python.h>
__attribute__((used)) static const char needed[] = "libc10.so";
static PyObject* forward(PyObject* self, PyObject* x) { return PyNumber_Negative(x); }
static PyObject* backward(PyObject* self, PyObject* x) {
  return PyErr_Format(PyExc_RuntimeError, "x must be a CUDA tensor");
}
static PyMethodDef methods[] = {{"forward", forward, METH_O}, {"backward", backward, METH_O}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "splat_cpu", 0, -1, methods};
PyMODINIT_FUNC PyInit_splat_cpu(void) { return PyModule_Create(&module); }
"""
DISTRIBUTED = """\
import os, torch
rank = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(rank)
torch.distributed.init_process_group("nccl")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1).cuda(), device_ids=[rank])
model(torch.full((1, 1), 2.0 + 2 * rank)).sum().backward()
gradient = model.module.weight.grad
os.write(1, f"{gradient.device} {gradient.item()}\\n".encode())
"""


@pytest.fixture(scope="module")
def python(cpu_prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fake-gpu")
    (headers,) = cpu_prefix.glob("include/python3*")
    write_files(folder / "lib" / headers.name / "site-packages", fake_gpu_site_files())
    write_files(folder, {"distributed.py": DISTRIBUTED})
    for name, source in {"splat": EXTENSION, "splat_cpu": CPU_EXTENSION}.items():
        gcc = ["gcc", "-shared", "-fPIC", f"-I{headers}", "-xc", "-", "-o", f"{name}.so"]
        subprocess.run(gcc, input=source, text=True, cwd=folder, check=True)

    def run(*arguments, capability="9.0"):
        env = {"PYTHONUSERBASE": folder, "PYTHONPATH": folder, "ENVBUILD_FAKE_GPU": capability}
        argv = [cpu_prefix / "bin/python", "-B", *arguments]
        result = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture(scope="module")
def results(python):
    return json.loads(python(Path(__file__).with_name("behaviours.py"), *BEHAVIOURS))


@pytest.mark.parametrize("name", BEHAVIOURS)
def test_behaviour(results, name):
    assert results[name] is None, results[name]


def test_the_files_do_nothing_without_the_variable(python):
    shown = python("-c", "import sys; print('envbuild_fake_gpu' in sys.modules)", capability="")
    assert shown == "False\n"


@pytest.mark.full
def test_torchrun_averages_the_gradients_of_two_processes(python):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = f"--master_port={unused.getsockname()[1]}"
    shown = python("-m", "torch.distributed.run", "--nproc_per_node=2", port, "distributed.py")
    assert sorted(shown.splitlines()) == ["cuda:0 3.0", "cuda:1 3.0"]
