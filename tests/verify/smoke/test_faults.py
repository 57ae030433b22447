"""Each check passes in the real cpu-pt200, and fails there once that is broken for it."""

import pytest

from tests.support.planted_faults import Fault, changed, expect_caught, only, overlay, run_probe

UTILS = "pointnet2_ops.pointnet2_utils"


def knn_cuda(says, change):
    return Fault("knn knn_cuda", says, "knn_cuda", f"KNN.forward = changing(KNN.forward, {change})")


def backward_doubled(check, says, module, function):
    """The forward pass stays right."""
    return changed(check, says, module, function, "lambda x: 2 * x - x.detach()")


WRONG_CHOICES = [
    knn_cuda("should be one at", "lambda r: (r[0], (r[1] + 1) % 1024)"),
    changed(
        "knn pointnet2_ops", "should be one at", UTILS, "three_nn", "lambda r: (r[0], r[1].flip(2))"
    ),
    changed(
        "knn pytorch3d",
        "should be one at",
        "pytorch3d.ops.knn",
        "knn_points",
        "lambda r: r._replace(idx=r.idx.roll(1, 1))",
    ),
    changed(
        "fps pointnet2_ops",
        "sample 1 is point 1,",
        UTILS,
        "furthest_point_sample",
        "lambda i: torch.arange(i.shape[1]).expand_as(i)",
    ),
    # Right but for the order of the last two.
    changed(
        "fps pytorch3d",
        "sample 126 is",
        "pytorch3d.ops.sample_farthest_points",
        "sample_farthest_points",
        "lambda r: [part[:, [*range(126), 127, 126]] for part in r]",
    ),
    changed("ball-query pointnet2_ops", "the index[", UTILS, "ball_query", "lambda i: i.flip(2)"),
    backward_doubled(
        "grouping pointnet2_ops", "grouping_operation's gradient", UTILS, "grouping_operation"
    ),
    backward_doubled(
        "grouping pytorch3d", "knn_gather's gradient", "pytorch3d.ops.knn", "knn_gather"
    ),
    changed(
        "ply pytorch3d",
        "binary.ply",
        "pytorch3d.io.ply_io",
        "load_ply",
        "lambda r: (r[0], r[1].flip(1))",
    ),
    changed(
        "obj pytorch3d",
        "mesh.obj",
        "pytorch3d.io.obj_io",
        "load_obj",
        "lambda r: (r[0].round(), *r[1:])",
    ),
    changed(
        "rasterizer pytorch3d",
        "the face at pixel",
        "pytorch3d.renderer.mesh.rasterize_meshes",
        "rasterize_meshes",
        "lambda r: [image.flip(1) for image in r]",
    ),
    backward_doubled("convolution", "the kernel's gradient", "torch.nn.functional", "conv2d"),
    changed("matmul", "is nan", "torch", "mm", "lambda x: x * nan"),
    Fault(
        "numpy",
        "Numpy is not available",
        "torch",
        "def from_numpy(array): raise RuntimeError('Numpy is not available')",
    ),
    changed(
        "dataloader",
        "gave 9 of 12 clouds",
        "torch.utils.data.sampler",
        "BatchSampler.__iter__",
        "lambda batches: iter(list(batches)[:-1])",
    ),
    Fault(
        "distributed", "after all-reduce", "torch.distributed", "all_reduce = lambda counts: None"
    ),
]

WRONG_VALUES = [
    knn_cuda("is said to lie at", "lambda r: (r[0] ** 2, r[1])"),
    changed("knn pointnet2_ops", "given twice", UTILS, "three_nn", "lambda r: (r[0], r[1] * 0)"),
    changed(
        "knn pytorch3d",
        "no index among",
        "pytorch3d.ops.knn",
        "knn_points",
        "lambda r: r._replace(idx=r.idx - 1)",
    ),
    Fault("grouping pytorch3d", "knn_points' gradient", "pytorch3d", ""),  # from the fault above
    changed(
        "fps pointnet2_ops", "starts at", UTILS, "furthest_point_sample", "lambda i: i.flip(1)"
    ),
    changed(
        "fps pytorch3d",
        "the sampled points",
        "pytorch3d.ops.sample_farthest_points",
        "sample_farthest_points",
        "lambda r: (r[0] * 2, r[1])",
    ),
    backward_doubled(
        "grouping pointnet2_ops", "three_interpolate's gradient", UTILS, "three_interpolate"
    ),
    changed(
        "rasterizer pytorch3d",
        "the depth at pixel",
        "pytorch3d.renderer.mesh.rasterize_meshes",
        "rasterize_meshes",
        "lambda r: (r[0], r[1] / 2, *r[2:])",
    ),
    changed(
        "convolution", "the convolution[", "torch.nn.functional", "conv2d", "lambda x: x.flip(3)"
    ),
    changed(
        "dataloader",
        "arrived changed",
        "torch.nn.utils.rnn",
        "pad_sequence",
        "lambda clouds: clouds.flip(1)",
    ),
    Fault(
        "distributed",
        "set_epoch does not shuffle",
        "torch.utils.data.distributed",
        "DistributedSampler.set_epoch = lambda *_: None",
    ),
]

KILL = "lambda _: __import__('os').kill(__import__('os').getpid(), {})"
CRASHES = [
    knn_cuda("killed by SIGSEGV", "lambda _: __import__('ctypes').string_at(0)"),
    # As the original pointnet2_ops does when a launch fails, but with the code of success.
    changed(
        "fps pointnet2_ops",
        "exited with code 0",
        UTILS,
        "furthest_point_sample",
        "lambda _: __import__('os')._exit(0)",
    ),
    changed("matmul", "SystemExit", "torch", "mm", "lambda _: __import__('sys').exit(0)"),
    changed(
        "dataloader", "DataLoader worker", "torch.nn.utils.rnn", "pad_sequence", KILL.format(7)
    ),
    changed("distributed", "SIGKILL", "torch.distributed", "init_process_group", KILL.format(9)),
    Fault("import torchvision", "killed by SIGILL", "torchvision", f"({KILL.format(4)})(0)"),
]

LEAK = Fault(
    "memory",
    "knn knn_cuda keeps",
    "knn_cuda",
    "kept = []; KNN.forward = changing(KNN.forward, lambda r: kept.append(r) or r)",
)
SLOW = changed(
    "latency",
    "convolution never warms up",
    "torch.nn.functional",
    "conv2d",
    "lambda x: __import__('time').sleep(1.01) or x",
)


@pytest.fixture(scope="module")
def healthy(python, roomy_shm, tmp_path_factory):
    return run_probe(python, tmp_path_factory.mktemp("healthy"))


def test_every_cpu_check_passes_and_every_gpu_check_is_skipped(healthy):
    assert healthy.code == 0, healthy.text
    assert {(c["device"], c["status"]) for c in healthy.checks} == {
        ("cpu", "passed"),
        ("cuda", "skipped"),
    }
    assert healthy["knn knn_cuda", "cuda"]["reason"] == "torch is built for the CPU only"


def test_no_check_lacks_a_fault(healthy):
    broken = {fault.check for fault in [*WRONG_CHOICES, LEAK, SLOW]}
    assert {name for name in healthy.names("passed") if not name.startswith("import ")} == broken


def test_one_check_carries_the_picture(healthy):
    (data,) = [check["data"] for check in healthy.checks if "points" in check["data"]]
    assert (len(data["points"]), len(set(data["sampled"]))) == (1024, 128)


def test_latency_is_reported_by_operation(healthy):
    times = healthy["latency"]["data"]
    assert {"convolution", "knn knn_cuda", "fps pointnet2_ops", "fps pytorch3d"} <= times.keys()
    assert all(entry["first_ms"] > 0 and entry["warm_ms"] > 0 for entry in times.values())


@pytest.mark.parametrize("faults", [WRONG_CHOICES, WRONG_VALUES], ids=["choices", "values"])
def test_wrong_answers_fail(python, roomy_shm, tmp_path, faults):
    expect_caught(run_probe(python, tmp_path, path=[overlay(tmp_path, faults)]), faults)


def test_a_crash_fails_alone(python, healthy, tmp_path):
    results = run_probe(python, tmp_path, path=[overlay(tmp_path, CRASHES)])
    expect_caught(results, CRASHES)
    assert results.names("passed") == healthy.names("passed") - results.names("failed")
    assert "in string_at" in results["knn knn_cuda"]["data"]["output"]
    assert "knn knn_cuda" not in results["latency"]["data"]


@pytest.mark.parametrize("fault", [LEAK, SLOW], ids=str)
def test_repeated_calls_are_judged(python, tmp_path, fault):
    results = run_probe(python, tmp_path, *only(fault.check), path=[overlay(tmp_path, [fault])])
    expect_caught(results, [fault])


def test_a_teardown_that_deadlocks_does_not_fail_a_sound_all_reduce(python, tmp_path):
    """The real one does so in a few runs of a hundred on a busy machine."""
    stuck = "destroy_process_group = lambda *_: __import__('time').sleep(600)"
    path = [overlay(tmp_path, [Fault("", "", "torch.distributed", stuck)])]
    results = run_probe(python, tmp_path, *only("distributed"), "--timeout", "60", path=path)
    assert results["distributed"]["status"] == "passed", results.text


def test_other_tie_breaks_a_slow_start_and_a_cache_all_pass(python, tmp_path):
    backwards = """
import torch
forward, cache = KNN.forward, []
def from_the_end(self, points, queries):
    if not cache:
        __import__('time').sleep(1.2)
    if len(cache) < 8:
        cache.append(torch.zeros(100_000))
    axis = 1 if self._t else 2
    distances, indices = forward(self, points.flip(axis), queries)
    return distances, points.shape[axis] - 1 - indices
KNN.forward = from_the_end
"""
    path = [overlay(tmp_path, [Fault("", "", "knn_cuda", backwards)])]
    results = run_probe(python, tmp_path, *only("knn knn_cuda", "latency", "memory"), path=path)
    assert results.names("passed") == {"import torch", "knn knn_cuda", "latency", "memory"}
    assert results["latency"]["data"]["knn knn_cuda"]["first_ms"] >= 1200
