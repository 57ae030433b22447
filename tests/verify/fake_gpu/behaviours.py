"""What the fake GPU promises. This runs inside an environment, and prints each result as JSON."""

import io
import json
import os
import subprocess
import sys
import traceback

import torch
from torch import nn
from torch.utils.data import DataLoader


def error_of(action):
    try:
        action()
    except BaseException as error:
        return error
    raise AssertionError("nothing was raised")


def code_sees_a_gpu():
    assert torch.cuda.is_available() and torch.cuda.device_count() == 1
    assert torch.cuda.get_device_capability() == (9, 0)
    assert "fake" in torch.cuda.get_device_name(0)
    if hasattr(torch, "accelerator"):  # from torch 2.6 on
        assert torch.accelerator.is_available() and torch.accelerator.device_count() == 1
        assert torch.ones(1).to(torch.accelerator.current_accelerator()).is_cuda
        torch.accelerator.synchronize()


def cuda_copies():
    here = torch.zeros(2)
    there = here.cuda().add_(1)
    assert (str(there.device), here.is_cuda, here.sum().item()) == ("cuda:0", False, 0)


def mixing_devices_raises():
    assert "same device" in str(error_of(lambda: torch.ones(2).cuda() + torch.ones(2)))
    assert isinstance(error_of(torch.ones(2).cuda().numpy), TypeError)


def amp_trains():
    model, scaler = nn.Linear(3, 1).cuda(), torch.cuda.amp.GradScaler(init_scale=4.0)
    optimizer, before = torch.optim.SGD(model.parameters(), 0.5), model.bias.item()
    with torch.cuda.amp.autocast():
        loss = model(torch.ones(1, 3, device="cuda").half()).sum()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    assert scaler.is_enabled() and abs(model.bias.item() - before + 0.5) < 1e-5


def data_parallel_moves_its_input():
    model = nn.DataParallel(nn.Linear(3, 1)).cuda()
    model(torch.ones(4, 3)).sum().backward()
    assert model.module.bias.grad.is_cuda and model.module.bias.grad.item() == 4


def checkpoints_keep_their_device():
    file = io.BytesIO()
    torch.save(torch.ones(2).cuda(), file)
    assert torch.load(io.BytesIO(file.getvalue())).is_cuda
    assert not torch.load(io.BytesIO(file.getvalue()), map_location="cpu").is_cuda


def loader_workers_load():
    loader = DataLoader(torch.arange(4), batch_size=2, num_workers=2, pin_memory=True)
    assert [batch.cuda(non_blocking=True).tolist() for batch in loader] == [[0, 1], [2, 3]]
    assert "only dense CPU" in str(error_of(lambda: torch.ones(1).cuda().pin_memory()))


def own_point_operators_compute():
    from knn_cuda import KNN
    from pointnet2_ops import pointnet2_utils as ops

    line = torch.zeros(1, 10, 3, device="cuda")
    line[0, :, 0] = 2.0 ** torch.arange(10)
    chosen = ops.furthest_point_sample(line, 3)
    assert chosen.is_cuda and chosen.tolist() == [[0, 9, 8]]
    features = line.transpose(1, 2).contiguous().requires_grad_()
    ops.grouping_operation(features, ops.ball_query(1.5, 2, line, line)).sum().backward()
    assert features.grad.is_cuda and features.grad.sum().item() == 60
    _, neighbours = KNN(2, transpose_mode=True)(line, line[:, 9:])
    assert neighbours.is_cuda and neighbours.tolist() == [[[9, 8]]]


def pytorch3d_computes():
    from pytorch3d.loss import chamfer_distance

    cloud = torch.zeros(1, 2, 3, device="cuda", requires_grad=True)
    distance, _ = chamfer_distance(cloud, torch.ones(1, 2, 3, device="cuda"))
    distance.backward()
    assert distance.is_cuda and distance.item() == 6 and cloud.grad.is_cuda


def a_papers_kernel_stops_the_run():
    import splat

    assert splat.forward(torch.ones(1)) == 42  # its CPU path is left alone
    stop = error_of(lambda: splat.forward(torch.ones(1).cuda()))
    assert isinstance(stop, SystemExit) and (stop.code, stop.kernel) == (3, "splat.forward")


def an_extension_built_for_the_cpu_computes_or_stops():
    import splat_cpu

    assert splat_cpu.forward(torch.ones(1).cuda()).is_cuda
    assert error_of(lambda: splat_cpu.backward(torch.ones(1).cuda())).kernel == "splat_cpu.backward"


def a_child_with_its_own_search_path_sees_the_gpu():
    argv = [sys.executable, "-c", "import torch; assert torch.ones(1).cuda().is_cuda"]
    subprocess.run(argv, env={**os.environ, "PYTHONPATH": "."}, check=True)


if __name__ == "__main__":
    results = {}
    for name in sys.argv[1:]:
        try:
            results[name] = globals()[name]()
        except Exception:
            results[name] = traceback.format_exc()
    print(json.dumps(results))
